#include "shm/channel/port.h"

#include <errno.h>

/* Far enough ahead to hide a transfer between cores when messages stream. */
#define PREFETCH_CELLS 4

struct waiting_cell {
    uint32_t remaining_bytes;
    char data[CELL_DATA_BYTES];
};

void port_init(struct port *port, struct ring *in, struct ring *out) {
    *port = (struct port){.in = in, .out = out};
}

void port_free(struct port *port) {
    bytes_free(&port->inbox);
    bytes_free(&port->backlog);
}

uint64_t port_acknowledged(struct port *port) {
    /* Pairs with the release in port_acknowledge(). */
    uint64_t head = atomic_load_explicit(&port->out->head, memory_order_acquire);
    if (head > port->known_head && head <= port->sent)
        port->known_head = head;
    return port->known_head;
}

static bool has_room(struct port *port, uint64_t cells) {
    return likely(port->sent + cells - port->known_head <= RING_CELLS) ||
           port->sent + cells - port_acknowledged(port) <= RING_CELLS;
}

static inline void prefetch_to_write(const void *address) {
#if defined(__x86_64__)
    /* The builtin gives a plain prefetch unless the whole file is built for newer CPUs. */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* `data` has CELL_DATA_BYTES to read, whatever remains of the message. */
static inline void publish(struct port *port, const char *data, uint32_t remaining_bytes) {
    struct cell *cell = &port->out->cells[port->sent % RING_CELLS];
    memcpy(cell->data, data, CELL_DATA_BYTES);
    atomic_store_explicit(&cell->remaining_bytes, remaining_bytes, memory_order_relaxed);
    /* Pairs with the acquire in port_readable(). */
    atomic_store_explicit(&cell->stamp, (uint32_t)++port->sent, memory_order_release);
    prefetch_to_write(&port->out->cells[(port->sent + PREFETCH_CELLS) % RING_CELLS]);
}

bool port_send(struct port *port, const void *message, size_t size_bytes) {
    uint64_t cells = (size_bytes + CELL_DATA_BYTES - 1) / CELL_DATA_BYTES;
    bool direct = !port_backlogged(port) && has_room(port, cells);
    if (!direct && !bytes_reserve(&port->backlog, cells * sizeof(struct waiting_cell)))
        return false;
    port->queued += cells;
    for (size_t at = 0; at < size_bytes; at += CELL_DATA_BYTES) {
        struct waiting_cell cell = {(uint32_t)(size_bytes - at), {0}};
        memcpy(cell.data, (const char *)message + at, MIN(cell.remaining_bytes, CELL_DATA_BYTES));
        if (direct)
            publish(port, cell.data, cell.remaining_bytes);
        else
            bytes_append(&port->backlog, &cell, sizeof cell);
    }
    if (!direct)
        port_flush(port);
    return true;
}

bool port_flush(struct port *port) {
    uint64_t before = port->sent;
    while (port_backlogged(port) && port->sent - before < RING_CELLS && has_room(port, 1)) {
        const struct waiting_cell *cell =
            (const struct waiting_cell *)(port->backlog.data + port->backlog_sent_bytes);
        publish(port, cell->data, cell->remaining_bytes);
        port->backlog_sent_bytes += sizeof *cell;
    }
    if (!port_backlogged(port)) {
        bytes_clear(&port->backlog);
        port->backlog_sent_bytes = 0;
    }
    return port->sent != before;
}

int port_receive(struct port *port) {
    int cells = 0;
    for (; cells < RING_CELLS && port_readable(port); cells++) {
        const struct cell *cell = &port->in->cells[port->received % RING_CELLS];
        uint32_t remaining = atomic_load_explicit(&cell->remaining_bytes, memory_order_relaxed);
        if (port->missing_bytes == 0) {
            if (unlikely(remaining == 0 || remaining > MAX_MESSAGE_BYTES))
                return -EPROTO;
            bytes_clear(&port->inbox);
        } else if (unlikely(remaining != port->missing_bytes)) {
            return -EPROTO;
        }
        /* The inbox grows with what has arrived, not with what was announced. */
        if (!bytes_reserve(&port->inbox, CELL_DATA_BYTES))
            return -ENOMEM;
        memcpy(port->inbox.data + port->inbox.size, cell->data, CELL_DATA_BYTES);
        uint32_t taken = MIN(remaining, CELL_DATA_BYTES);
        port->inbox.size += taken;
        port->missing_bytes = remaining - taken;
        port->received++;
        if (port->missing_bytes == 0)
            return 1;
    }
    if (cells > 0)
        port_acknowledge(port);
    return 0;
}
