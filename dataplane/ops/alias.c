#include "dataplane/ops/alias.h"

#include <stdlib.h>

#include "dataplane/catalog/hash.h"
#include "dataplane/ops/writer.h"

struct alias {
    struct text name;
    struct text target;
    struct alias *next;
};

static struct text key_of_alias(const void *alias) {
    return ((const struct alias *)alias)->name;
}

static const struct alias *find_alias(const struct draft *draft, struct text name) {
    return table_find(&draft->aliases, hash_text(name), name, key_of_alias);
}

static int add_alias(struct op *op, struct draft *draft, struct text name, struct text target) {
    if (draft->aliases.count == TARENA_MAX_TENSORS)
        return error_set(op_error(op), E2BIG, "a version has at most %d tensors",
                         TARENA_MAX_TENSORS);
    struct alias *alias = pool_alloc(&draft->pool, sizeof *alias + name.size + target.size);
    if (!alias || !table_insert(&draft->aliases, hash_text(name), alias))
        return error_out_of_memory(op_error(op));
    char *texts = (char *)(alias + 1);
    *alias = (struct alias){text_copy(texts, name), text_copy(texts + name.size, target), NULL};
    *(draft->unresolved ? &draft->last_alias->next : &draft->unresolved) = alias;
    draft->last_alias = alias;
    return OP_DONE;
}

static int step_alias(struct op *op) {
    struct writer **writer = OP_STATE(op, struct writer *);
    struct text name;
    struct text target;
    int status = writer_begin_addition(op, writer);
    if (status == 0)
        status = op_take_name(op, "tensor name", &name);
    if (status == 0)
        status = op_take_name(op, "target's name", &target);
    if (status != 0)
        return status;
    if (text_equal(name, target))
        return error_set(op_error(op), EINVAL, "\"%.*s\" cannot be an alias of itself",
                         TEXT_ARGS(name));
    const struct alias *known = find_alias((*writer)->draft, name);
    if (!known)
        return add_alias(op, (*writer)->draft, name, target);
    if (text_equal(known->target, target))
        return OP_DONE;
    error_format(op_error(op),
                 "rank %u makes \"%.*s\" an alias of \"%.*s\", but it is one of \"%.*s\"",
                 (*writer)->rank, TEXT_ARGS(name), TEXT_ARGS(target), TEXT_ARGS(known->target));
    return writer_fail(op, *writer);
}

static void finish_alias(struct op *op, int status) {
    writer_end_addition(*OP_STATE(op, struct writer *), status);
}

const struct op_type op_alias = {step_alias, finish_alias, sizeof(void *), true};

/* Oldest first, as the target got them, so that both names keep the same of any replicas. */
static int share_shards(struct server *server, struct draft *draft, struct text name,
                        const struct tensor *target) {
    struct shard_spec spec = {ENTRY_TENSOR, name, target->dtype, target->ndim, {0}, {{0}}};
    memcpy(spec.shape, target->shape, target->ndim * sizeof(int64_t));
    struct record record = {
        .type = RECORD_SHARD, .version = draft->version, .shard = {.spec = &spec}};
    if (!target->shards)
        return catalog_apply(&server->catalog, &record, &server->error);
    const struct shard **shards = malloc(target->shard_count * sizeof(void *));
    if (!shards)
        return error_out_of_memory(&server->error);
    uint32_t count = 0;
    for (const struct shard *shard = target->shards; shard; shard = shard->next)
        shards[count++] = shard;
    int status = 0;
    while (count > 0 && status == 0) {
        const struct shard *shard = shards[--count];
        memcpy(spec.box, shard->box, target->ndim * sizeof(struct span));
        record.shard.rank = shard->rank;
        record.shard.extent = shard->extent;
        record.shard.offset_bytes = shard->offset_bytes;
        status = catalog_apply(&server->catalog, &record, &server->error);
    }
    free(shards);
    return status;
}

static int resolve(struct server *server, struct draft *draft, const struct alias *alias,
                   int64_t *budget) {
    const struct tensor *target = version_find(draft->version, ENTRY_TENSOR, alias->target);
    if (!target || find_alias(draft, alias->target))
        return error_set(&server->error, EINVAL, "\"%.*s\" is an alias of \"%.*s\", which %s",
                         TEXT_ARGS(alias->name), TEXT_ARGS(alias->target),
                         find_alias(draft, alias->target) ? "is an alias itself" : "nobody put");
    /* A rank whose shard is empty cannot see a tie, so an empty box under the name is allowed. */
    const struct tensor *namesake = version_find(draft->version, ENTRY_TENSOR, alias->name);
    if (namesake && namesake->shards)
        return error_set(&server->error, EINVAL,
                         "\"%.*s\" is an alias of \"%.*s\", but rank %u also put it",
                         TEXT_ARGS(alias->name), TEXT_ARGS(alias->target), namesake->shards->rank);
    *budget -= 1 + target->shard_count;
    return share_shards(server, draft, alias->name, target);
}

int aliases_resolve(struct server *server, struct draft *draft, int64_t *budget) {
    for (; draft->unresolved; draft->unresolved = draft->unresolved->next) {
        int status = *budget > 0 ? resolve(server, draft, draft->unresolved, budget) : OP_AGAIN;
        if (status != 0)
            return status;
    }
    return 0;
}
