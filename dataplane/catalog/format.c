#include "dataplane/catalog/format.h"

#include "dataplane/arena/disk_copy.h"

#define END_BITS 48

uint64_t log_end(uint64_t size_bytes) {
    return size_bytes | (uint64_t)checksum_of(&size_bytes, sizeof size_bytes) << END_BITS;
}

int log_open(const void *data, uint64_t size_bytes, const struct file_mark *mark, const char *path,
             struct cursor *records, struct error *error) {
    int status = file_mark_check(data, size_bytes, mark, path, error);
    if (status < 0)
        return status;
    struct log_header header = {0};
    memcpy(&header, data, MIN(size_bytes, sizeof header));
    uint64_t end = header.end & ((UINT64_C(1) << END_BITS) - 1);
    if (header.end != log_end(end) || end < sizeof header || end > size_bytes)
        return error_set(error, EBADMSG, "%s is damaged: it is cut short, or its header is wrong",
                         path);
    *records = (struct cursor){(const char *)data + sizeof header, (const char *)data + end, false};
    return 0;
}

size_t stored_begin(struct bytes *out) {
    size_t start = out->size;
    bytes_extend(out, sizeof(struct stored_header));
    return start;
}

static uint32_t record_checksum(const char *record, size_t body_bytes) {
    size_t skipped = offsetof(struct stored_header, size_bytes);
    return checksum_of(record + skipped, sizeof(struct stored_header) - skipped + body_bytes);
}

void stored_end(struct bytes *out, size_t start, enum stored_type type) {
    size_t body_bytes = out->size - start - sizeof(struct stored_header);
    out->failed |= body_bytes > UINT32_MAX;
    if (out->failed)
        return;
    struct stored_header header = {0, (uint32_t)body_bytes, type};
    memcpy(out->data + start, &header, sizeof header);
    header.checksum = record_checksum(out->data + start, body_bytes);
    memcpy(out->data + start, &header.checksum, sizeof header.checksum);
}

uint32_t stored_take(struct cursor *records, struct cursor *body) {
    const char *record = records->at;
    struct stored_header header;
    cursor_read(records, &header, sizeof header);
    struct text text = cursor_take(records, header.size_bytes);
    *body = (struct cursor){text.data, text.data + text.size, false};
    return !records->failed && header.checksum == record_checksum(record, text.size) ? header.type
                                                                                     : 0;
}
