/* Checksums, tags and the keys behind them. */
#pragma once

#include "dataplane/net/wire.h"

struct secrets {
    unsigned char greeting_key[NET_KEY_BYTES];
    unsigned char session_root[NET_KEY_BYTES];
    unsigned char nonce_key[NET_KEY_BYTES]; /* known to this process alone */
    unsigned char cluster[WIRE_TAG_BYTES];
};

struct session_key {
    unsigned char bytes[16];
};

int secrets_init(struct secrets *secrets, const struct net_options *options, struct error *error);

/* Computed rather than kept, so that answering a HELLO leaves no state. */
void secrets_nonce(const struct secrets *secrets, const char *peer_name, uint64_t epoch,
                   unsigned char *nonce);

/* For the packets that go the same way as that greeting. */
struct session_key secrets_session_key(const struct secrets *secrets,
                                       const struct wire_greeting *greeting);

void seal_checksum(char *packet, uint32_t size_bytes);

/* `landing`, unless NULL, is where its payload will probably go, and is prefetched. */
bool checksum_is_right(const char *packet, uint32_t size_bytes, const char *landing);

/* These two set the tag and then the checksum. */
void seal_greeting(const struct secrets *secrets, char *packet, uint32_t size_bytes);
void seal_session_packet(const struct session_key *key, char *packet, uint32_t size_bytes);

bool greeting_is_authentic(const struct secrets *secrets, const char *packet, uint32_t size_bytes);

/* Its frames lie within it. */
bool session_packet_is_authentic(const struct session_key *key, const char *packet);
