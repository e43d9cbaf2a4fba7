/* The log from which the next daemon rebuilds the catalog: published versions, where their extents
 * are, and drops. Each change is appended before it takes effect. */
#pragma once

#include "dataplane/catalog/encode.h"
#include "shm/base/instance.h"

#define NEXT_JOURNAL_FILE JOURNAL_FILE ".new"

struct log {
    struct mapped_file file;
    uint64_t size_bytes;
    bool in_group;
};

/* One that is not open takes every call, and records nothing. */
struct journal {
    struct log log;
    int folder_fd; /* not its own */
    struct catalog *catalog;
    struct stored_origin origin;
    char *arena_path;
    struct bytes records;  /* on their way in */
    int failure;           /* the errno of the last append that failed */
    uint64_t live_bytes;   /* of the versions that are still there */
    uint64_t last_doubted; /* see STORED_DOUBT */
    bool has_tables;       /* see STORED_TABLES */
    /* Compaction copies the catalog to a new log, while appends go to both. */
    struct log next;
    struct encoder copying;
    uint64_t last_to_copy;
    uint64_t compact_from_bytes;
    uint64_t compactions;
};

static inline bool journal_is_open(const struct journal *journal) {
    return journal->log.file.base != NULL;
}

void journal_init(struct journal *journal);

/* Opens the folder's journal and reads its origin; it changes nothing. -ENOENT if there is none. */
int journal_open(struct journal *journal, int folder_fd, const char *path, struct error *error);

/* Starts an empty one, in the place of any other. */
int journal_create(struct journal *journal, int folder_fd, const struct stored_origin *origin,
                   const char *arena_path, struct error *error);

void journal_close(struct journal *journal);

/* Those of a journal that has just been opened. */
struct cursor journal_records(const struct journal *journal);

uint64_t journal_spill_owner(const struct journal *journal);
void journal_set_spill_owner(struct journal *journal, uint64_t owner);

/* All of the records or none. */
bool journal_append(struct journal *journal, const struct bytes *records);

/* Appends the encoder's next records, and after its last, `publish`. Gives 1 if there are more. */
int journal_add_version(struct journal *journal, struct encoder *encoder,
                        const struct stored_publish *publish, int64_t budget, struct error *error);

/* Says that the extent is at that offset from now on. False if the journal cannot take it. */
bool journal_move(struct journal *journal, const struct extent *extent, uint64_t offset_bytes,
                  bool with_copy);

/* Records a published version's note as it is now. False if the journal cannot take it. */
bool journal_note(struct journal *journal, const struct version *version, enum note_kind kind);

/* Cannot fail: room for it is set aside. The version is still in its set. */
void journal_drop(struct journal *journal, struct version *version);

/* A kill leaves all that is appended between these two, or none. Both come in one turn. */
void journal_begin_group(struct journal *journal);
void journal_end_group(struct journal *journal);

/* A sync has failed. Cannot fail: room for it is set aside. */
void journal_doubt_all(struct journal *journal);

/* For a new daemon, whose own writes that failure cannot have lost. */
void journal_limit_doubt(struct journal *journal);

/* Before a table gets a state file. False if the journal cannot take it. */
bool journal_note_tables(struct journal *journal);

/* Why the last append failed. */
int journal_report(const struct journal *journal, struct error *error);

static inline bool journal_is_compacting(const struct journal *journal) {
    return journal->next.file.base != NULL;
}

static inline bool journal_is_bloated(const struct journal *journal) {
    return journal->log.size_bytes > journal->compact_from_bytes &&
           journal->log.size_bytes / 2 > journal->live_bytes;
}

/* Starts or continues compaction. It must not start while a version is half added. */
void journal_compact(struct journal *journal, int64_t budget);
