#include "dataplane/ops/tables/shard.h"

#include "dataplane/poller/log.h"

static enum intent_stage stage_of(const struct table_shard *shard) {
    return shard->record->intent.stage;
}

/* Stores the whole record with it. */
static void set_stage(struct table_shard *shard, enum intent_stage stage) {
    shard->record->intent.stage = stage;
    shard_store_record(shard);
}

static void clear_intent(struct table_shard *shard) {
    set_stage(shard, INTENT_NONE);
    for (int operand = 0; operand < OPERANDS; operand++) {
        if (shard->staged[operand])
            extent_unpin(&shard->table->server->arena, shard->staged[operand]);
        shard->staged[operand] = NULL;
    }
}

/* Some rows may have changed and others not, so none may be read before a restore. */
static void abandon_intent(struct table_shard *shard) {
    shard->record->state.load_turn = shard->record->intent.after.turn;
    clear_intent(shard);
}

static bool lacks_rows(const struct table_shard *shard) {
    return !shard->rows && shard_row_count(shard) > 0 && shard_width(shard) > 0;
}

struct shard_state shard_state(const struct table_shard *shard) {
    return lacks_rows(shard) ? (struct shard_state){0} : shard->record->state;
}

int shard_admit(const struct table_shard *shard, const struct parcel_head *head,
                uint64_t generation, uint64_t if_turn, struct error *error) {
    struct shard_state state = shard_state(shard);
    if (action_founds(head->action))
        return (head->flags & CALL_IF_TURN) && state.turn > if_turn
                   ? error_set(error, EAGAIN, "another client has changed it meanwhile")
                   : 0;
    if (action_restores(head->action))
        return state.load_turn == 0 || state.load_turn != if_turn
                   ? error_set(error, EBUSY, "another restore, or a reboot, has cut this one short")
                   : 0;
    if (unlikely(state.generation == 0 || state.generation != generation))
        return error_set(error, EIDRM,
                         "its rows have been lost, as in a reboot; open it again to return to its "
                         "last persisted snapshot");
    if (unlikely(state.load_turn != 0))
        return error_set(error, EBUSY,
                         "it is being restored; if that was cut short, restore it again");
    return 0;
}

void shard_stage(struct table_shard *shard, uint64_t turn, const struct table_parcel *parcel,
                 struct extent *const *extents) {
    struct arena *arena = &shard->table->server->arena;
    struct intent *intent = &shard->record->intent;
    uint8_t action = parcel->head.action;
    if (stage_of(shard) == INTENT_APPLYING)
        abandon_intent(shard);
    else if (stage_of(shard) == INTENT_STAGED)
        clear_intent(shard);
    intent->head = parcel->head;
    intent->after = shard->record->state;
    intent->after.turn = turn;
    intent->after.steps += action == TARENA_UPDATE;
    if (action == TABLE_BEGIN_LOAD)
        intent->after.load_turn = turn;
    if (action == TABLE_END_LOAD || action == TABLE_FILL) {
        intent->after.load_turn = 0;
        intent->after.steps = parcel->head.steps;
    }
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct extent *extent = shard->staged[operand] = extents[operand];
        intent->extents[operand] = (struct kept_extent){0};
        intent->operand_offsets_bytes[operand] = 0;
        if (!extent)
            continue;
        extent_pin(arena, extent);
        intent->extents[operand] = (struct kept_extent){extent->offset_bytes, extent->size_bytes};
        intent->operand_offsets_bytes[operand] =
            (uint64_t)(parcel->operands[operand] - arena->base);
    }
    shard->record->fence_turn = turn;
    set_stage(shard, INTENT_STAGED);
}

void shard_drop(struct table_shard *shard, uint64_t turn) {
    shard->record->fence_turn = MAX(shard->record->fence_turn, turn);
    if (stage_of(shard) == INTENT_STAGED && shard->record->intent.after.turn <= turn)
        clear_intent(shard);
    else
        shard_store_record(shard);
}

/* False if the record is damaged. */
static bool recall_parcel(const struct table_shard *shard, struct table_parcel *parcel) {
    const struct intent *intent = &shard->record->intent;
    *parcel = (struct table_parcel){intent->head, shard_width(shard), {0}};
    if (!action_changes(intent->head.action) || !parcel_suits_shard(parcel, shard))
        return false;
    for (int operand = 0; operand < OPERANDS; operand++) {
        uint64_t offset_bytes = intent->operand_offsets_bytes[operand];
        if (!parcel_place(parcel, operand, shard->table->server->arena.base, shard->staged[operand],
                          offset_bytes))
            return false;
    }
    return true;
}

static int refuse_intent(struct table_shard *shard, struct error *error) {
    error_prefix(error, "an unfinished batch was overwritten, so the table has to be restored: ");
    log_line(LOG_ERROR, "table \"%.*s\": %s", TEXT_ARGS(shard->table->name), error->message);
    abandon_intent(shard);
    return -EIO;
}

static int run_intent(struct op *op, struct visit *visit, struct table_shard *shard) {
    if (!visit->job) {
        struct table_parcel parcel;
        if (!recall_parcel(shard, &parcel)) {
            error_format(op_error(op), "its record in the state folder is damaged");
            return refuse_intent(shard, op_error(op));
        }
        visit->checked = false;
        visit->job = parcel_begin_job(&parcel, shard->rows, op);
        if (!visit->job)
            return error_out_of_memory(op_error(op));
    }
    if (!visit->checked) {
        int status = job_check_step(visit->job, op_error(op));
        if (status < 0)
            return refuse_intent(shard, op_error(op));
        if (status != JOB_DONE)
            return status;
        visit->checked = true;
    }
    job_set_step(visit->job, shard->record->intent.after.steps);
    return job_step(visit->job, op_error(op));
}

static int finish_intent(struct op *op, struct visit *visit, struct table_shard *shard) {
    const struct intent *intent = &shard->record->intent;
    uint8_t action = intent->head.action;
    bool has_work = shard->rows && action != TABLE_BEGIN_LOAD && action != TABLE_END_LOAD;
    int status = has_work ? run_intent(op, visit, shard) : 0;
    if (status > 0)
        return status;
    job_end(visit->job);
    visit->job = NULL;
    if (status < 0)
        return status;
    shard->record->state = intent->after;
    clear_intent(shard);
    return 0;
}

int shard_apply_step(struct op *op, struct visit *visit, struct table_shard *shard, uint64_t turn,
                     uint64_t generation) {
    struct intent *intent = &shard->record->intent;
    /* Without the intent it has applied the change, or else has lost or given up all its rows. */
    if (stage_of(shard) == INTENT_NONE || intent->after.turn != turn)
        return 0;
    if (stage_of(shard) == INTENT_STAGED) {
        intent->after.generation = generation;
        if (shard->rows)
            rows_begin_change(shard->rows);
        set_stage(shard, INTENT_APPLYING);
    }
    return finish_intent(op, visit, shard);
}

int visit_step(struct op *op, struct visit *visit, struct table_shard *shard, bool only_reads) {
    bool shared = only_reads && !shard_is_cached(shard);
    if (!ticket_pass(&visit->ticket, &shard->turnstile, op, shared))
        return OP_WAIT;
    if (unlikely(shard->table->deleted))
        return error_table_deleted(op_error(op));
    if (likely(stage_of(shard) != INTENT_APPLYING))
        return 0;
    if (visit->ticket.shared) {
        ticket_return(&visit->ticket);
        if (!ticket_pass(&visit->ticket, &shard->turnstile, op, false))
            return OP_WAIT;
    }
    return finish_intent(op, visit, shard);
}

int visit_to_replace(struct op *op, struct visit *visit, struct table_shard *shard) {
    if (!ticket_pass(&visit->ticket, &shard->turnstile, op, false))
        return OP_WAIT;
    if (shard->table->deleted)
        return error_table_deleted(op_error(op));
    /* Housing it anew must not make it look whole. */
    if (lacks_rows(shard)) {
        shard->record->state = (struct shard_state){0};
        clear_intent(shard);
    }
    return 0;
}

void visit_end(struct visit *visit) {
    job_end(visit->job);
    visit->job = NULL;
    visit->checked = false;
    ticket_return(&visit->ticket);
}
