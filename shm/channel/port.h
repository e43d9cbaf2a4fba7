/* One side of a ring pair: sends and receives messages of any size, and never waits.
 *
 * Positions are kept here, out of the other side's reach, and every message is copied out before
 * anyone looks at it, so nothing that the other side writes can lead this one astray. */
#pragma once

#include <stdbool.h>

#include "shm/base/bytes.h"
#include "shm/channel/protocol.h"

/* Far enough ahead to hide a transfer between cores when messages stream. */
#define PREFETCH_CELLS 6

struct port {
    struct ring *in;
    struct ring *out;
    uint64_t received;      /* cells */
    uint64_t sent;          /* cells */
    uint64_t queued;        /* cells, counting those that wait in the backlog */
    uint64_t known_head;    /* of `out`, when last read */
    uint32_t missing_bytes; /* of the message being received */
    struct bytes inbox;     /* that message */
    struct bytes backlog;   /* cells for which the ring had no room */
    size_t backlog_sent_bytes;
};

void port_init(struct port *port, struct ring *in, struct ring *out);
void port_free(struct port *port);

/* Sends 1 to MAX_MESSAGE_BYTES. What does not fit waits for port_flush(). False, with nothing
 * sent, when out of memory. */
bool port_send(struct port *port, const void *message, size_t size_bytes);

/* Moves the backlog into the ring as far as there is room. True if anything moved. */
bool port_flush(struct port *port);

static inline bool port_backlogged(const struct port *port) {
    return port->sent != port->queued;
}

/* How many of the cells sent the other side is done with. */
uint64_t port_acknowledged(struct port *port);

static inline bool port_has_room(struct port *port, uint64_t cells) {
    return likely(port->sent + cells - port->known_head <= RING_CELLS) ||
           port->sent + cells - port_acknowledged(port) <= RING_CELLS;
}

static inline struct cell *port_out_cell(const struct port *port) {
    return &port->out->cells[port->sent % RING_CELLS];
}

static inline void port_publish(struct port *port, uint32_t remaining_bytes) {
    struct cell *cell = port_out_cell(port);
    atomic_store_explicit(&cell->remaining_bytes, remaining_bytes, memory_order_relaxed);
    /* Pairs with the acquire in port_readable(). */
    atomic_store_explicit(&cell->stamp, (uint32_t)++port->sent, memory_order_release);
    prefetch_to_write(&port->out->cells[(port->sent + PREFETCH_CELLS) % RING_CELLS]);
}

/* Where to build a message of one cell in place, or NULL if that has to wait. */
static inline char *port_next_cell(struct port *port) {
    return !port_backlogged(port) && port_has_room(port, 1) ? port_out_cell(port)->data : NULL;
}

static inline void port_send_cell(struct port *port, uint32_t remaining_bytes) {
    port->queued++;
    port_publish(port, remaining_bytes);
}

/* Whether port_flush() would move anything. */
static inline bool port_can_flush(struct port *port) {
    return port_backlogged(port) && port->sent - port_acknowledged(port) < RING_CELLS;
}

static inline bool port_readable(const struct port *port) {
    const struct cell *cell = &port->in->cells[port->received % RING_CELLS];
    /* Pairs with the release in port_publish(). */
    return atomic_load_explicit(&cell->stamp, memory_order_acquire) ==
           (uint32_t)(port->received + 1);
}

/* For a stream of messages. With just one, this would take lines that the sender needs. */
static inline void port_read_ahead(const struct port *port) {
    __builtin_prefetch(&port->in->cells[(port->received + PREFETCH_CELLS) % RING_CELLS]);
}

/* Call after the `taken`-th message of a batch. */
static inline void port_follow_stream(const struct port *port, int taken) {
    for (uint64_t ahead = 1; taken == 2 && ahead < PREFETCH_CELLS; ahead++)
        __builtin_prefetch(&port->in->cells[(port->received + ahead) % RING_CELLS]);
    if (taken >= 2)
        port_read_ahead(port);
}

int port_receive_cells(struct port *port);

/* Reads up to a ring's worth of cells. 1: a whole message is in port->inbox. 0: not yet.
 * -EPROTO or -ENOMEM: the port is of no more use. */
static inline int port_receive(struct port *port) {
    if (!port_readable(port))
        return 0;
    const struct cell *cell = &port->in->cells[port->received % RING_CELLS];
    uint32_t size = atomic_load_explicit(&cell->remaining_bytes, memory_order_relaxed);
    if (size - 1 >= CELL_DATA_BYTES || port->missing_bytes > 0 || !port->inbox.data ||
        port->inbox.capacity > BYTES_KEPT_CAPACITY)
        return port_receive_cells(port);
    memcpy(port->inbox.data, cell->data, CELL_DATA_BYTES);
    port->inbox.size = size;
    port->received++;
    return 1;
}

/* Says that the message in the inbox has been dealt with. */
static inline void port_acknowledge(struct port *port) {
    /* Pairs with the acquire in port_acknowledged(). */
    atomic_store_explicit(&port->in->head, port->received, memory_order_release);
}
