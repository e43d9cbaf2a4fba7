#include "cli/safetensors/load.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/safetensors/format.h"
#include "cli/support/input_file.h"
#include "cli/support/interrupt.h"
#include "cli/support/library.h"
#include "cli/support/memory.h"
#include "shm/base/macros.h"
#include "shm/layout/box.h"
#include "shm/layout/dtype.h"

#define CHUNK_BYTES (4 * MIB)
#define BATCH_TENSORS 4096
/* Below this, a reservation's round trips cost more than the extra copy of a batch. */
#define MIN_RESERVATION_BYTES (512 * KIB)

struct loader {
    tarena_writer *writer;
    struct progress *progress;
    struct error *error;
    const struct checkpoint_part *part;
    struct input_file file;
    char *chunk;                   /* CHUNK_BYTES */
    struct tarena_put_item *items; /* BATCH_TENSORS */
};

static int read_data(struct loader *loader, uint64_t offset, char *data, uint64_t size_bytes) {
    int result = interrupt_check(loader->error);
    for (uint64_t done = 0; result == 0 && done < size_bytes; done += CHUNK_BYTES) {
        uint64_t step_bytes = MIN(size_bytes - done, CHUNK_BYTES);
        result = input_file_read(&loader->file, loader->part->data_offset + offset + done,
                                 data + done, step_bytes, loader->error);
        if (result == 0) {
            progress_advance(loader->progress, step_bytes);
            result = interrupt_check(loader->error);
        }
    }
    return result;
}

static struct tarena_put_item item_of(const struct header_entry *entry, void *data) {
    return (struct tarena_put_item){
        .size = sizeof(struct tarena_put_item),
        .name = entry->name,
        .source = {.data = data, .dtype = entry->dtype, .ndim = entry->ndim, .shape = entry->shape},
    };
}

/* Puts as many of these small neighbours as one read can fetch, and returns how many that was. */
static int load_batch(struct loader *loader, const struct header_entry *entries, size_t count) {
    uint64_t used_bytes = 0;
    size_t taken = 0;
    for (; taken < MIN(count, BATCH_TENSORS); taken++) {
        const struct header_entry *entry = &entries[taken];
        bool aligned = used_bytes % (uint64_t)dtype_size(entry->dtype) == 0;
        if (entry->size_bytes >= MIN_RESERVATION_BYTES || !aligned ||
            used_bytes + entry->size_bytes > CHUNK_BYTES)
            break;
        loader->items[taken] = item_of(entry, loader->chunk + used_bytes);
        used_bytes += entry->size_bytes;
    }
    int result = read_data(loader, entries[0].offset, loader->chunk, used_bytes);
    if (result == 0)
        result =
            library_call(tarena_writer_put(loader->writer, loader->items, taken), loader->error);
    return result < 0 ? result : (int)taken;
}

static int put_box(struct loader *loader, const struct header_entry *entry, const struct span *box,
                   void *data) {
    int64_t offset[TARENA_MAX_DIMS];
    int64_t length[TARENA_MAX_DIMS];
    for (int dim = 0; dim < entry->ndim; dim++) {
        offset[dim] = box[dim].offset;
        length[dim] = box[dim].length;
    }
    struct tarena_put_item item = item_of(entry, data);
    item.source.shape = length;
    item.shape = entry->shape;
    item.offset = offset;
    return library_call(tarena_writer_put(loader->writer, &item, 1), loader->error);
}

/* A put, unlike a reservation, may be split over whatever holes the arena has. */
static int load_in_boxes(struct loader *loader, const struct header_entry *entry) {
    /* Each box becomes a shard, and two in a row are never less than half full. */
    uint64_t box_bytes = MAX(CHUNK_BYTES, entry->size_bytes / (TARENA_MAX_SHARDS / 8));
    char *data = memory_allocate(box_bytes);
    struct span whole[TARENA_MAX_DIMS];
    box_of_shape(entry->ndim, entry->shape, whole);
    int64_t element_bytes = dtype_size(entry->dtype);
    int64_t elements = shape_elements(entry->ndim, entry->shape);
    int result = 0;
    for (int64_t done = 0; result == 0 && done < elements;) {
        struct span box[TARENA_MAX_DIMS];
        int64_t count =
            box_next_part(entry->ndim, whole, done, (int64_t)box_bytes / element_bytes, box);
        result = read_data(loader, entry->offset + (uint64_t)(done * element_bytes), data,
                           (uint64_t)(count * element_bytes));
        if (result == 0)
            result = put_box(loader, entry, box, data);
        done += count;
    }
    free(data);
    return result;
}

static int load_large(struct loader *loader, const struct header_entry *entry) {
    struct tarena_put_item item = item_of(entry, NULL);
    item.flags = TARENA_NO_ZEROING; /* it is filled completely, or the version is aborted */
    tarena_buffer *buffer;
    int result = library_call(tarena_writer_reserve(loader->writer, &item, &buffer), loader->error);
    if (result == -ENOSPC)
        return load_in_boxes(loader, entry);
    if (result < 0)
        return result;
    result = read_data(loader, entry->offset, tarena_buffer_array(buffer)->data, entry->size_bytes);
    tarena_buffer_release(buffer);
    return result;
}

static int load_tensors(struct loader *loader, const struct header *header) {
    for (size_t done = 0; done < header->count;) {
        const struct header_entry *entry = &header->entries[done];
        bool large = entry->size_bytes >= MIN_RESERVATION_BYTES;
        int result =
            large ? load_large(loader, entry) : load_batch(loader, entry, header->count - done);
        if (result < 0)
            return result;
        done += large ? 1 : (size_t)result;
    }
    return 0;
}

static int load_part(struct loader *loader, const struct checkpoint_part *part) {
    loader->part = part;
    int result = input_file_open(&loader->file, part->path, loader->error);
    if (result == 0)
        result = input_file_check_unchanged(&loader->file, &part->status, loader->error);
    if (result == 0)
        result = load_tensors(loader, &part->header);
    if (result == 0)
        result = input_file_check_unchanged(&loader->file, &part->status, loader->error);
    input_file_close(&loader->file);
    return result;
}

static int load_metadata(const json_t *metadata, tarena_writer *writer, struct error *error) {
    char *text = memory_checked(json_dumps(metadata, JSON_COMPACT));
    int result =
        library_call(tarena_writer_put_blob(writer, METADATA_BLOB, text, strlen(text)), error);
    free(text);
    return result;
}

int checkpoint_load(const struct checkpoint *checkpoint, tarena_writer *writer,
                    struct progress *progress, struct error *error) {
    struct loader loader = {
        .writer = writer,
        .progress = progress,
        .error = error,
        .chunk = memory_allocate(CHUNK_BYTES),
        .items = memory_zeroed(BATCH_TENSORS, sizeof *loader.items),
    };
    int result = checkpoint->metadata ? load_metadata(checkpoint->metadata, writer, error) : 0;
    for (size_t i = 0; result == 0 && i < checkpoint->part_count; i++)
        result = load_part(&loader, &checkpoint->parts[i]);
    free(loader.items);
    free(loader.chunk);
    return result;
}
