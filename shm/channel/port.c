#include "shm/channel/port.h"

#include <errno.h>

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

/* `data` has all that remains of the message, or a cell's worth. */
static inline void fill(char *cell_data, const char *data, size_t remaining_bytes) {
    const size_t word = sizeof(uint64_t);
    if (remaining_bytes >= CELL_DATA_BYTES) {
        memcpy(cell_data, data, CELL_DATA_BYTES);
    } else if (remaining_bytes >= word) {
        /* Words, since wider loads would wait for the stores that have just built the message. */
        for (size_t at = 0; at < CELL_DATA_BYTES - word && at + word < remaining_bytes; at += word)
            memcpy(cell_data + at, data + at, word);
        memcpy(cell_data + remaining_bytes - word, data + remaining_bytes - word, word);
    } else {
        memcpy(cell_data, data, remaining_bytes);
    }
}

__attribute__((noinline)) static bool send_later(struct port *port, const char *message,
                                                 size_t size_bytes, uint64_t cells) {
    struct waiting_cell *cell = bytes_extend(&port->backlog, cells * sizeof *cell);
    if (!cell)
        return false;
    port->queued += cells;
    for (size_t at = 0; at < size_bytes; at += CELL_DATA_BYTES, cell++) {
        *cell = (struct waiting_cell){(uint32_t)(size_bytes - at), {0}};
        fill(cell->data, message + at, size_bytes - at);
    }
    port_flush(port);
    return true;
}

bool port_send(struct port *port, const void *message, size_t size_bytes) {
    uint64_t cells = (size_bytes + CELL_DATA_BYTES - 1) / CELL_DATA_BYTES;
    if (unlikely(port_backlogged(port) || !port_has_room(port, cells)))
        return send_later(port, message, size_bytes, cells);
    for (size_t at = 0; at < size_bytes; at += CELL_DATA_BYTES) {
        fill(port_out_cell(port)->data, (const char *)message + at, size_bytes - at);
        port_send_cell(port, (uint32_t)(size_bytes - at));
    }
    return true;
}

bool port_flush(struct port *port) {
    uint64_t before = port->sent;
    while (port_backlogged(port) && port->sent - before < RING_CELLS && port_has_room(port, 1)) {
        const struct waiting_cell *cell =
            (const struct waiting_cell *)(port->backlog.data + port->backlog_sent_bytes);
        memcpy(port_out_cell(port)->data, cell->data, CELL_DATA_BYTES);
        port_publish(port, cell->remaining_bytes);
        port->backlog_sent_bytes += sizeof *cell;
    }
    if (!port_backlogged(port)) {
        bytes_clear(&port->backlog);
        port->backlog_sent_bytes = 0;
    }
    return port->sent != before;
}

int port_receive_cells(struct port *port) {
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
        if (remaining > CELL_DATA_BYTES * PREFETCH_CELLS)
            port_read_ahead(port);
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
