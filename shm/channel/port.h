/* One side of a ring pair: sends and receives messages of any size, and never waits.
 *
 * Positions are kept here, out of the other side's reach, and every message is copied out before
 * anyone looks at it, so nothing that the other side writes can lead this one astray. */
#pragma once

#include <stdbool.h>

#include "shm/base/bytes.h"
#include "shm/channel/protocol.h"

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

/* Whether port_flush() would move anything. */
static inline bool port_can_flush(struct port *port) {
    return port_backlogged(port) && port->sent - port_acknowledged(port) < RING_CELLS;
}

static inline bool port_readable(const struct port *port) {
    const struct cell *cell = &port->in->cells[port->received % RING_CELLS];
    /* Pairs with the release in port.c's publish(). */
    return atomic_load_explicit(&cell->stamp, memory_order_acquire) ==
           (uint32_t)(port->received + 1);
}

/* Reads up to a ring's worth of cells. 1: a whole message is in port->inbox. 0: not yet.
 * -EPROTO or -ENOMEM: the port is of no more use. */
int port_receive(struct port *port);

/* Says that the message in the inbox has been dealt with. */
static inline void port_acknowledge(struct port *port) {
    /* Pairs with the acquire in port_acknowledged(). */
    atomic_store_explicit(&port->in->head, port->received, memory_order_release);
}
