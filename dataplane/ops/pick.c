#include "dataplane/ops/pick.h"

#include <inttypes.h>

int pick_find_tensor(struct error *error, const struct version *version, struct text name,
                     const struct tensor **tensor) {
    *tensor = version_find_tensor(version, name);
    if (likely(*tensor))
        return 0;
    uint32_t count = version_count(version, ENTRY_TENSOR);
    if (name.size == 0)
        return error_set(error, count == 0 ? ENOENT : EINVAL,
                         "version %" PRIu64 " of \"%.*s\" has %u tensors, so a read must name one",
                         version->number, TEXT_ARGS(version->set_name), count);
    return error_set(error, ENOENT, "version %" PRIu64 " of \"%.*s\" has no tensor \"%.*s\"",
                     version->number, TEXT_ARGS(version->set_name), TEXT_ARGS(name));
}

int tensor_blame(struct error *error, const struct version *version, const struct tensor *tensor,
                 int status) {
    struct text name = tensor_name(tensor);
    if (text_equal(name, version->set_name))
        error_prefix(error, "tensor \"%.*s\": ", TEXT_ARGS(name));
    else
        error_prefix(error, "tensor \"%.*s\" of \"%.*s\": ", TEXT_ARGS(name),
                     TEXT_ARGS(version->set_name));
    return status;
}

int pick_take(struct error *error, const struct version *version, struct cursor *body,
              struct pick *pick) {
    cursor_read(body, &pick->header, sizeof pick->header);
    struct text name = cursor_take(body, pick->header.name_bytes);
    struct tarena_slice slices[MAX_SLICES];
    uint32_t slice_count = pick->header.slice_count;
    for (uint32_t i = 0; i < MIN(slice_count, MAX_SLICES); i++)
        cursor_read(body, &slices[i], sizeof slices[i]);
    if (unlikely(body->failed || slice_count > MAX_SLICES))
        return error_malformed(error);
    int status = pick_find_tensor(error, version, name, &pick->tensor);
    if (unlikely(status < 0))
        return status;
    status = selection_resolve(&pick->selection, pick->tensor->ndim, pick->tensor->shape, slices,
                               slice_count, error);
    return likely(status == 0) ? 0 : pick_blame(error, version, pick, status);
}
