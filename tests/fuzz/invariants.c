#include "tests/fuzz/invariants.h"

#include "dataplane/catalog/hash.h"
#include "shm/base/name.h"
#include "tests/fuzz/harness.h"

struct surveyor {
    struct survey found;
    const uint64_t *file_bytes;
    uint32_t files;
    uint32_t mark;
    struct error error;
};

static void note(struct surveyor *surveyor, const void *data, size_t size_bytes) {
    surveyor->found.digest = XXH3_64bits_withSeed(data, size_bytes, surveyor->found.digest);
}

#define NOTE(surveyor, ...) \
    note(surveyor, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void check_name(struct surveyor *surveyor, struct text name) {
    insist(name_check(name, "name", &surveyor->error) == 0);
    note(surveyor, name.data, name.size);
}

static void check_copy(struct surveyor *surveyor, const struct extent *extent) {
    const struct disk_copy *copy = extent->copy;
    bool large = extent->size_bytes >= LARGE_BLOCK_BYTES;
    insist(copy->complete && copy->placed_bytes == extent->size_bytes);
    insist(copy->run_count > 0 && copy->runs->start_bytes == 0 && (large || copy->run_count == 1));
    for (const struct disk_run *run = copy->runs; run < copy->runs + copy->run_count; run++) {
        uint64_t offset_bytes = run->offset_bytes;
        uint64_t size_bytes = disk_run_end(copy, run) - run->start_bytes;
        insist(run->start_bytes % CHECKED_BLOCK_BYTES == 0 && size_bytes > 0);
        insist(offset_bytes % (large ? LARGE_ALIGN_BYTES : BLOCK_ALIGN_BYTES) == 0);
        insist(run->file < surveyor->files && offset_bytes >= SPILL_UNIT_BYTES);
        insist(size_bytes <= extent->size_bytes &&
               offset_bytes + size_bytes <= surveyor->file_bytes[run->file]);
        NOTE(surveyor, run->file, offset_bytes, size_bytes);
    }
    note(surveyor, copy->checksums, checked_blocks(extent->size_bytes) * sizeof(uint32_t));
}

static void check_shard(struct surveyor *surveyor, const struct tensor *tensor,
                        const struct shard *shard) {
    struct extent *extent = shard->extent;
    insist(box_check(tensor->ndim, shard->box, tensor->shape, &surveyor->error) == 0);
    uint64_t size_bytes = shard_bytes(tensor, shard);
    insist(size_bytes > 0 && shard->offset_bytes < extent->size_bytes &&
           size_bytes <= extent->size_bytes - shard->offset_bytes);
    insist(shard->offset_bytes % (uint64_t)dtype_size(tensor->dtype) == 0);
    note(surveyor, shard->box, tensor->ndim * sizeof(struct span));
    NOTE(surveyor, shard->rank, shard->offset_bytes, extent->size_bytes, extent->offset_bytes);
    if (extent->mark == surveyor->mark)
        return;
    extent->mark = surveyor->mark;
    bytes_append(&surveyor->found.extents, &extent, sizeof(void *));
    insist(extent->size_bytes % BLOCK_ALIGN_BYTES == 0);
    if (extent->copy)
        check_copy(surveyor, extent);
}

/* As a get would find them. */
static int64_t covered_elements(const struct tensor *tensor) {
    if (!tensor->index) {
        insist(tensor->shard_count <= 1);
        return tensor->shards ? box_elements(tensor->ndim, tensor->shards->box) : 0;
    }
    struct shard_search search;
    box_of_shape(tensor->ndim, tensor->shape, search.region);
    shard_search_start(&search, tensor->index);
    int64_t elements = 0;
    for (const struct shard_cell *cell; (cell = shard_search_next(&search));) {
        insist(box_contains(tensor->ndim, cell->box, cell->bounds));
        elements += box_elements(tensor->ndim, cell->bounds);
    }
    return elements;
}

static void check_tensor(struct surveyor *surveyor, const struct version *version,
                         enum entry_kind kind, const struct tensor *tensor) {
    uint64_t size_bytes;
    check_name(surveyor, tensor_name(tensor));
    insist(version_find(version, kind, tensor_name(tensor)) == tensor);
    insist(!shape_check(tensor->dtype, tensor->ndim, tensor->shape, &size_bytes, &surveyor->error));
    NOTE(surveyor, kind, tensor->dtype);
    note(surveyor, tensor->shape, tensor->ndim * sizeof(int64_t));
    uint32_t count = 0;
    for (const struct shard *shard = tensor->shards; shard; shard = shard->next, count++) {
        check_shard(surveyor, tensor, shard);
        insist(shard->rank < version->world);
    }
    insist(count == tensor->shard_count);
    insist(covered_elements(tensor) == shape_elements(tensor->ndim, tensor->shape));
    if (kind == ENTRY_BLOB)
        insist(tensor->dtype == TARENA_UINT8 && tensor->ndim == 1 && count <= 1 &&
               size_bytes <= TARENA_MAX_BLOB_BYTES &&
               (count == 0 || tensor->shards->offset_bytes == 0));
}

static void check_version(struct surveyor *surveyor, const struct version *version) {
    insist(version->world >= 1 && version->world <= TARENA_MAX_WORLD);
    if (version->run.size > 0)
        check_name(surveyor, version->run);
    NOTE(surveyor, version->number, version->has_step, (uint64_t)version->step, version->world,
         (uint64_t)version->time_unix_ns, version->persisted, version->size_bytes);
    for (int kind = 0; kind < ENTRY_KINDS; kind++)
        for (const struct tensor *tensor = version->entries[kind].first; tensor;
             tensor = tensor->next)
            check_tensor(surveyor, version, kind, tensor);
}

struct survey survey_catalog(struct catalog *catalog, const uint64_t *file_bytes, uint32_t files) {
    struct surveyor surveyor = {
        .file_bytes = file_bytes, .files = files, .mark = ++catalog->arena->last_mark};
    uint64_t versions = 0;
    uint64_t shards = 0;
    insist(catalog->pending == 0 && catalog->last_number <= INT64_MAX);
    for (struct set *set = catalog_seek(catalog, text_of("")); set; set = catalog_next(set)) {
        check_name(&surveyor, set->name);
        insist(catalog_find(catalog, set->name) == set && set->newest);
        insist(MIN(set->keep, set->keep_persisted) >= 1 &&
               MAX(set->keep, set->keep_persisted) <= TARENA_MAX_VERSIONS);
        NOTE(&surveyor, set->keep, set->keep_persisted);
        uint64_t last = 0;
        const struct version *version;
        TAILQ_FOREACH (version, &set->published, link) {
            insist(version->number > last && version->number <= catalog->last_number);
            check_version(&surveyor, version);
            last = version->number;
            versions++;
            shards += version->shards;
        }
        insist(set->newest->number == last);
    }
    insist(versions == catalog->versions && shards == catalog->shards);
    insist(!surveyor.found.extents.failed);
    return surveyor.found;
}
