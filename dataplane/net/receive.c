#include "dataplane/net/receive.h"

#include "dataplane/net/connection.h"

/* So that sums of numbers cannot overflow. */
#define MOST_PACKET_NUMBER (UINT64_C(1) << 62)

struct reading {
    struct cursor frames;
    struct cursor payloads;
    uint32_t packet_bytes;
    bool had_parcels;
};

static enum absence absence_after(enum wire_farewell farewell) {
    if (farewell == FAREWELL_SILENT)
        return ABSENCE_WE_WERE_SILENT;
    return farewell == FAREWELL_STUCK ? ABSENCE_WE_WERE_STUCK : ABSENCE_STOPPED;
}

static enum reception take_frame(struct connection *connection, struct reading *reading) {
    if (*reading->frames.at == FRAME_ACK)
        return flight_take_ack(connection, &reading->frames);
    struct wire_frame frame;
    cursor_read(&reading->frames, &frame, sizeof frame);
    struct cursor *source = frame.type == FRAME_DATA ? &reading->payloads : &reading->frames;
    const char *body = cursor_take(source, frame.size_bytes).data;
    if (source->failed)
        return FRAME_MALFORMED;
    switch (frame.type) {
    case FRAME_DATA:
    case FRAME_REFUSAL:
        reading->had_parcels = true;
        return pulls_take(connection, &frame, body);
    case FRAME_REQUEST:
    case FRAME_CANCEL:
        reading->had_parcels = true;
        return answers_take(connection, &frame, body);
    case FRAME_PROBE:
    case FRAME_PROBED:
        return path_take(connection, &frame, reading->packet_bytes);
    case FRAME_CLOSE:
        connection_end(connection, PEER_DOWN, absence_after(frame.value));
        return FRAME_TAKEN;
    default:
        return FRAME_MALFORMED;
    }
}

/* False if it is rejected. */
static bool take_session_packet(struct net *net, const struct datagram *datagram) {
    const struct wire_header *header = (const struct wire_header *)datagram->data;
    if (datagram->size_bytes < sizeof *header || header->prefix.version != WIRE_VERSION ||
        header->frames_bytes > datagram->size_bytes - sizeof *header)
        return false;
    struct connection *connection = handshake_find_session(net, header->session);
    if (!connection || header->number > MOST_PACKET_NUMBER ||
        !arrivals_lack(&connection->arrivals, header->number) ||
        !session_packet_is_authentic(&connection->handshake.receive_key, datagram->data))
        return false;
    connection->peer.received_packets++;
    connection->peer.resends += (header->prefix.kind & WIRE_RESENT) != 0;
    if (unlikely(!connection->began))
        connection_begin(connection);

    const char *frames = datagram->data + sizeof *header;
    const char *payloads = frames + header->frames_bytes;
    struct reading reading = {.frames = {frames, payloads, false},
                              .payloads = {payloads, datagram->data + datagram->size_bytes, false},
                              .packet_bytes = datagram->size_bytes + LINK_HEADER_BYTES};
    /* Taking a frame twice does no harm, so a packet can be given up halfway. Any callback may
     * have ended the session, through net_locate(). */
    enum reception reception = FRAME_TAKEN;
    while (reception == FRAME_TAKEN && connection->peer.state == PEER_UP &&
           cursor_left(&reading.frames) > 0)
        reception = take_frame(connection, &reading);
    net->worked |= reading.had_parcels;
    if (reception == FRAME_TAKEN && connection->peer.state == PEER_UP)
        arrivals_note(connection, header->number, reading.had_parcels,
                      header->prefix.kind & WIRE_URGENT);
    return reception != FRAME_MALFORMED;
}

void receive_datagram(struct net *net, const struct datagram *datagram) {
    if (likely(checksum_is_right(datagram->data, datagram->size_bytes, net->landing))) {
        bool in_session = ((const struct wire_prefix *)datagram->data)->kind & WIRE_SESSION;
        if (likely(in_session ? take_session_packet(net, datagram) : handshake_take(net, datagram)))
            return;
    }
    struct connection *connection = connection_at_address(net, datagram->peer);
    if (connection)
        connection->peer.rejected_packets++;
}
