/* The journal and the pin table are written through mappings, so their steps are these calls. */
#include "dataplane/arena/pin_table.h"
#include "dataplane/catalog/journal.h"
#include "tests/faults/daemon/plan.h"
#include "tests/faults/daemon/wrap.h"

static bool appended;

/* An append calls this when its records are in the file, and the header has yet to take them in. */
WRAP(uint64_t, log_end, uint64_t size_bytes) {
    plan_step("half an append");
    appended = true;
    return __real_log_end(size_bytes);
}

WRAP(int, journal_add_version, struct journal *journal, struct encoder *encoder,
     const struct stored_publish *publish, int64_t budget, struct error *error) {
    int status = __real_journal_add_version(journal, encoder, publish, budget, error);
    plan_step("journal_add_version");
    return status;
}

WRAP(void, journal_drop, struct journal *journal, struct version *version) {
    __real_journal_drop(journal, version);
    plan_step("journal_drop");
}

WRAP(void, journal_compact, struct journal *journal, int64_t budget) {
    int64_t pace = plan->compaction_pace;
    if (pace == PACE_HELD || (pace == PACE_SLOW && !appended))
        return;
    __real_journal_compact(journal, pace == PACE_SLOW ? 4 : budget);
    appended = false;
    plan_step("journal_compact");
}

WRAP(uint32_t, pin_table_add, struct pin_table *table, const struct pin_slot *pin) {
    uint32_t slot = __real_pin_table_add(table, pin);
    plan_step("pin_table_add");
    return slot;
}

WRAP(void, pin_table_remove, struct pin_table *table, uint32_t slot) {
    if (slot != 0)
        plan_step("pin_table_remove");
    __real_pin_table_remove(table, slot);
}
