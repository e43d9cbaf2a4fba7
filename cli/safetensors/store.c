#include "cli/safetensors/store.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/safetensors/format.h"
#include "cli/support/interrupt.h"
#include "cli/support/library.h"
#include "cli/support/memory.h"
#include "shm/base/bytes.h"
#include "shm/layout/dtype.h"

#define CHUNK_BYTES (4 * MIB)
#define BATCH_ITEMS 4096

/* What one get item points to. */
struct item_geometry {
    struct tarena_slice slices[TARENA_MAX_DIMS];
    int64_t shape[TARENA_MAX_DIMS];
};

/* Gets that together fill the start of `chunk` with the file's next bytes. */
struct batch {
    tarena_reader *reader;
    struct atomic_file *file;
    struct progress *progress;
    size_t count;
    uint64_t used_bytes;
    struct tarena_get_item items[BATCH_ITEMS];
    struct item_geometry geometries[BATCH_ITEMS];
    char *chunk;
};

static int append_json(const char *text, size_t size_bytes, void *bytes) {
    bytes_append(bytes, text, size_bytes);
    return 0;
}

static void append_text(struct bytes *header, const char *text) {
    bytes_append(header, text, strlen(text));
}

static void append_numbers(struct bytes *header, int count, const int64_t *numbers) {
    for (int i = 0; i < count; i++) {
        char text[24];
        snprintf(text, sizeof text, "%s%" PRId64, i > 0 ? "," : "", numbers[i]);
        append_text(header, text);
    }
}

static void append_key(struct bytes *header, const char *name) {
    if (header->size > LENGTH_FIELD_BYTES + 1)
        append_text(header, ",");
    json_t *key = json_string_nocheck(name);
    json_dump_callback(key, append_json, header, JSON_ENCODE_ANY);
    json_decref(key);
    append_text(header, ":");
}

/* Only the name needs a JSON encoder; a tree for each tensor would cost more than its bytes. */
static void append_entry(struct bytes *header, const struct planned_tensor *tensor,
                         uint64_t offset) {
    append_key(header, tensor->stored->name);
    append_text(header, "{\"dtype\":\"");
    append_text(header, safetensors_dtype_name(tensor->dtype));
    append_text(header, "\",\"shape\":[");
    append_numbers(header, tensor->ndim, tensor->shape);
    append_text(header, "],\"data_offsets\":[");
    append_numbers(header, 2, (int64_t[]){(int64_t)offset, (int64_t)(offset + tensor->size_bytes)});
    append_text(header, "]}");
}

/* All that comes before the data. It is padded with spaces, so that the data is aligned. */
static int encode_header(const struct planned_part *part, const json_t *metadata,
                         struct bytes *header, struct error *error) {
    bytes_extend(header, LENGTH_FIELD_BYTES);
    bytes_append(header, "{", 1);
    if (metadata) {
        append_key(header, METADATA_KEY);
        json_dump_callback(metadata, append_json, header, JSON_COMPACT);
    }
    uint64_t offset = 0;
    for (size_t i = 0; i < part->count && header->size <= 2 * (size_t)MAX_HEADER_BYTES; i++) {
        append_entry(header, &part->tensors[i], offset);
        offset += part->tensors[i].size_bytes;
    }
    bytes_append(header, "}       ", align_up(header->size + 1, 8) - header->size);
    if (header->failed)
        return error_set(error, ENOMEM, "out of memory");
    if (header->size - LENGTH_FIELD_BYTES > MAX_HEADER_BYTES)
        return error_set(error, E2BIG,
                         "the header of %zu tensors passes safetensors' limit of %d bytes; "
                         "split them with --max-shard-size",
                         part->count, MAX_HEADER_BYTES);
    uint64_t length = htole64(header->size - LENGTH_FIELD_BYTES);
    memcpy(header->data, &length, sizeof length);
    return 0;
}

static int flush(struct batch *batch, struct error *error) {
    int result = interrupt_check(error);
    if (result < 0 || batch->count == 0)
        return result;
    result = library_call(tarena_reader_get(batch->reader, batch->items, batch->count), error);
    if (result == 0)
        result = atomic_file_write(batch->file, batch->chunk, batch->used_bytes, error);
    if (result == 0)
        progress_advance(batch->progress, batch->used_bytes);
    batch->count = 0;
    batch->used_bytes = 0;
    return result;
}

/* The slice of the stored tensor that gives this span of an axis's elements. */
static struct tarena_slice slice_of_span(const struct axis *axis, struct span span) {
    int64_t first = axis->start + span.offset * axis->step;
    int64_t last = first + (span.length - 1) * axis->step;
    int64_t stop = axis->step > 0 ? last + 1 : last - 1;
    return (struct tarena_slice){first, stop < 0 ? TARENA_OPEN : stop, axis->step};
}

static void add_item(struct batch *batch, const struct planned_tensor *tensor,
                     const struct selection *selection, const struct span *box) {
    struct item_geometry *geometry = &batch->geometries[batch->count];
    for (int dim = 0; dim < selection->ndim; dim++) {
        geometry->slices[dim] = slice_of_span(&selection->axes[dim], box[dim]);
        geometry->shape[dim] = box[dim].length;
    }
    batch->items[batch->count++] = (struct tarena_get_item){
        .size = sizeof(struct tarena_get_item),
        .name = tensor->stored->name,
        .slices = geometry->slices,
        .slice_count = (uint32_t)selection->ndim,
        .flags = tensor->dtype != tensor->stored->dtype ? TARENA_CAST : 0,
        .destination = {.data = batch->chunk + batch->used_bytes,
                        .dtype = tensor->dtype,
                        .ndim = selection->ndim,
                        .shape = geometry->shape},
    };
    batch->used_bytes += (uint64_t)(box_elements(selection->ndim, box) * dtype_size(tensor->dtype));
}

static int add_tensor(struct batch *batch, const struct planned_tensor *tensor,
                      struct error *error) {
    struct span whole[TARENA_MAX_DIMS];
    struct selection everything;
    box_of_shape(tensor->stored->ndim, tensor->stored->shape, whole);
    selection_of_box(&everything, tensor->stored->ndim, whole);
    const struct selection *selection = tensor->selection ? tensor->selection : &everything;
    /* A dimension that an index drops stays here with length 1, which gives the same bytes. */
    for (int dim = 0; dim < selection->ndim; dim++)
        whole[dim].length = selection->axes[dim].count;

    int64_t element_bytes = dtype_size(tensor->dtype);
    for (int64_t done = 0; done < selection->elements;) {
        struct span box[TARENA_MAX_DIMS];
        int64_t count =
            box_next_part(selection->ndim, whole, done, (int64_t)CHUNK_BYTES / element_bytes, box);
        if (batch->count == BATCH_ITEMS ||
            batch->used_bytes + (uint64_t)(count * element_bytes) > CHUNK_BYTES) {
            int result = flush(batch, error);
            if (result < 0)
                return result;
        }
        add_item(batch, tensor, selection, box);
        done += count;
    }
    return 0;
}

static int write_tensors(tarena_reader *reader, const struct planned_part *part,
                         struct atomic_file *file, struct progress *progress, struct error *error) {
    struct batch *batch = memory_zeroed(1, sizeof *batch);
    batch->reader = reader;
    batch->file = file;
    batch->progress = progress;
    batch->chunk = memory_allocate(CHUNK_BYTES);
    int result = 0;
    for (size_t i = 0; result == 0 && i < part->count; i++)
        result = add_tensor(batch, &part->tensors[i], error);
    if (result == 0)
        result = flush(batch, error);
    free(batch->chunk);
    free(batch);
    return result;
}

int store_part(tarena_reader *reader, const struct planned_part *part, const json_t *metadata,
               const char *path, struct atomic_file *file, struct progress *progress,
               struct error *error) {
    struct bytes header = {0};
    int result = encode_header(part, metadata, &header, error);
    if (result == 0)
        result = atomic_file_open(file, path, header.size + part->size_bytes, error);
    if (result == 0)
        result = atomic_file_write(file, header.data, header.size, error);
    bytes_free(&header);
    if (result == 0)
        result = write_tensors(reader, part, file, progress, error);
    return result < 0 ? result : atomic_file_sync(file, error);
}
