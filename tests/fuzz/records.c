/* Replays a journal or a version file in memory, and then what compaction would make of it. */
#include "dataplane/catalog/encode.h"
#include "dataplane/catalog/replay.h"
#include "tests/fuzz/golden.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/invariants.h"

static const uint64_t file_bytes[GOLDEN_STRIPES] = {GOLDEN_STRIPE_BYTES, GOLDEN_STRIPE_BYTES};
static struct arena arena;
static struct catalog catalog;
static struct error error;

static void compact(struct bytes *out) {
    struct version *version;
    insist(bytes_reserve(out, 0));
    TAILQ_FOREACH (version, &catalog.published, catalog_link) {
        struct stored_publish publish = publish_record_of(version);
        struct encoder encoder;
        int64_t budget = INT64_MAX;
        encoder_start(&encoder, version, version->number, false);
        insist(encoder_advance(&encoder, &arena, out, &budget));
        encode_publish(out, &publish);
        encoder_end(&encoder);
    }
}

/* `compacted` is optional. */
static int rebuild(struct cursor records, uint64_t only_version, uint64_t *digest,
                   struct bytes *compacted) {
    insist(arena_init(&arena, NULL, GOLDEN_ARENA_BYTES));
    catalog_init(&catalog, &arena, 0);
    struct replay replay = {.catalog = &catalog,
                            .spill_file_bytes = file_bytes,
                            .spill_files = GOLDEN_STRIPES,
                            .only_version = only_version};
    int status = replay_records(&replay, records, "the file", &error);
    replay_end(&replay);
    if (status == 0) {
        struct survey survey = survey_catalog(&catalog, file_bytes, GOLDEN_STRIPES);
        insist(survey_count(&survey) == arena.extents);
        insist(only_version == 0 || (catalog.versions == 1 && catalog.last_number == only_version));
        for (size_t i = 0; only_version != 0 && i < survey_count(&survey); i++)
            insist(extent_is_on_disk(survey_extent(&survey, i)) &&
                   !extent_is_resident(survey_extent(&survey, i)));
        *digest = survey.digest;
        bytes_free(&survey.extents);
        if (compacted)
            compact(compacted);
    }
    catalog_destroy(&catalog);
    insist(arena.extents == 0);
    arena_destroy(&arena);
    return status;
}

bool harness_reads(enum file_kind kind) {
    return kind == FILE_JOURNAL || kind == FILE_VERSION;
}

enum verdict harness_run(struct text file) {
    bool journal = kind_of(file) != FILE_VERSION;
    struct cursor records;
    struct bytes compacted = {0};
    uint64_t digests[2] = {0};
    int status = log_open(file.data, file.size, journal ? &JOURNAL_MARK : &VERSION_FILE_MARK,
                          "the file", &records, &error)
                     ?: rebuild(records, journal ? 0 : version_in(file), &digests[0], &compacted);
    if (status < 0) {
        insist((status == -EBADMSG || status == -EPROTONOSUPPORT) &&
               strstr(error.message, "the file") == error.message);
        return VERDICT_REFUSED;
    }
    insist(rebuild(cursor_over(&compacted), 0, &digests[1], NULL) == 0 && digests[0] == digests[1]);
    bytes_free(&compacted);
    return VERDICT_WHOLE;
}
