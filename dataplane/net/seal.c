#include "dataplane/net/seal.h"

#include <sodium.h>

#include "dataplane/arena/disk_copy.h"

static_assert(sizeof(struct session_key) == crypto_shorthash_siphashx24_KEYBYTES, "");
static_assert(WIRE_TAG_BYTES == crypto_shorthash_siphashx24_BYTES, "");

static void keyed_hash(const unsigned char *key, const void *data, size_t size_bytes,
                       unsigned char *hash, size_t hash_bytes) {
    crypto_generichash_blake2b(hash, hash_bytes, data, size_bytes, key, NET_KEY_BYTES);
}

static void derive(const unsigned char *key, const char *purpose, unsigned char *derived) {
    keyed_hash(key, purpose, strlen(purpose), derived, NET_KEY_BYTES);
}

int secrets_init(struct secrets *secrets, const struct net_options *options, struct error *error) {
    if (sodium_init() < 0)
        return error_set(error, EIO, "libsodium cannot start");
    derive(options->key, "tarena greeting", secrets->greeting_key);
    derive(options->key, "tarena session", secrets->session_root);
    struct text cluster = text_of(options->cluster);
    crypto_generichash_blake2b(secrets->cluster, sizeof secrets->cluster,
                               (const unsigned char *)cluster.data, cluster.size, NULL, 0);
    if (options->seed == 0)
        randombytes_buf(secrets->nonce_key, sizeof secrets->nonce_key);
    else
        keyed_hash(options->key, &options->seed, sizeof options->seed, secrets->nonce_key,
                   sizeof secrets->nonce_key);
    return 0;
}

void secrets_nonce(const struct secrets *secrets, const char *peer_name, uint64_t epoch,
                   unsigned char *nonce) {
    char input[sizeof epoch + NET_NAME_BYTES];
    size_t name_bytes = strnlen(peer_name, NET_NAME_BYTES);
    memcpy(input, &epoch, sizeof epoch);
    memcpy(input + sizeof epoch, peer_name, name_bytes);
    keyed_hash(secrets->nonce_key, input, sizeof epoch + name_bytes, nonce, WIRE_NONCE_BYTES);
}

struct session_key secrets_session_key(const struct secrets *secrets,
                                       const struct wire_greeting *greeting) {
    /* Both nonces, the cluster and both names. */
    size_t start = offsetof(struct wire_greeting, nonce);
    struct session_key key;
    keyed_hash(secrets->session_root, (const char *)greeting + start, sizeof *greeting - start,
               key.bytes, sizeof key.bytes);
    return key;
}

static uint32_t packet_checksum(const char *packet, uint32_t size_bytes, const char *landing) {
    const char *checked = packet + sizeof(uint32_t);
    size_bytes -= sizeof(uint32_t);
    return landing ? checksum_while_fetching(checked, size_bytes, landing)
                   : checksum_of(checked, size_bytes);
}

void seal_checksum(char *packet, uint32_t size_bytes) {
    ((struct wire_prefix *)packet)->checksum = packet_checksum(packet, size_bytes, NULL);
}

bool checksum_is_right(const char *packet, uint32_t size_bytes, const char *landing) {
    return size_bytes >= sizeof(struct wire_prefix) &&
           ((const struct wire_prefix *)packet)->checksum ==
               packet_checksum(packet, size_bytes, landing);
}

static void greeting_tag(const struct secrets *secrets, const char *packet, uint32_t size_bytes,
                         unsigned char *tag) {
    keyed_hash(secrets->greeting_key, packet + WIRE_TAGGED_FROM, size_bytes - WIRE_TAGGED_FROM, tag,
               WIRE_TAG_BYTES);
}

/* SipHash, since on inputs this short it takes a fraction of BLAKE2b's time. */
static void session_tag(const struct session_key *key, const char *packet, unsigned char *tag) {
    const struct wire_header *header = (const struct wire_header *)packet;
    crypto_shorthash_siphashx24(tag, (const unsigned char *)packet + WIRE_TAGGED_FROM,
                                sizeof *header - WIRE_TAGGED_FROM + header->frames_bytes,
                                key->bytes);
}

void seal_greeting(const struct secrets *secrets, char *packet, uint32_t size_bytes) {
    greeting_tag(secrets, packet, size_bytes, ((struct wire_prefix *)packet)->tag);
    seal_checksum(packet, size_bytes);
}

void seal_session_packet(const struct session_key *key, char *packet, uint32_t size_bytes) {
    session_tag(key, packet, ((struct wire_prefix *)packet)->tag);
    seal_checksum(packet, size_bytes);
}

bool greeting_is_authentic(const struct secrets *secrets, const char *packet, uint32_t size_bytes) {
    unsigned char tag[WIRE_TAG_BYTES];
    greeting_tag(secrets, packet, size_bytes, tag);
    return crypto_verify_16(tag, ((const struct wire_prefix *)packet)->tag) == 0;
}

bool session_packet_is_authentic(const struct session_key *key, const char *packet) {
    unsigned char tag[WIRE_TAG_BYTES];
    session_tag(key, packet, tag);
    return crypto_verify_16(tag, ((const struct wire_prefix *)packet)->tag) == 0;
}
