#include "cli/safetensors/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output/figures.h"
#include "cli/output/text.h"
#include "cli/safetensors/format.h"
#include "cli/safetensors/header.h"
#include "cli/support/library.h"
#include "cli/support/memory.h"
#include "shm/layout/dtype.h"

static int list_tensors(tarena_reader *reader, const struct options *options, struct plan *plan,
                        struct error *error) {
    if (!options->tensor)
        return library_call(tarena_list_tensors(reader, &plan->listing), error);
    struct tarena_get_item item = {.size = sizeof item, .name = options->tensor};
    int result = library_call(tarena_reader_describe(reader, &item, 1, &plan->listing), error);
    if (result < 0)
        return result;
    const struct tarena_tensor_info *stored = tarena_list_tensor_at(plan->listing, 0);
    result = selection_resolve(&plan->selection, stored->ndim, stored->shape, options->slice.slices,
                               options->slice.count, error);
    if (result < 0)
        error_prefix(error, "tensor \"%s\": ", options->tensor);
    return result;
}

static int plan_tensor(struct plan *plan, size_t position, const struct options *options,
                       struct error *error) {
    const struct tarena_tensor_info *stored = tarena_list_tensor_at(plan->listing, position);
    if (strcmp(stored->name, METADATA_KEY) == 0)
        return error_set(error, EINVAL,
                         "tensor \"" METADATA_KEY "\" has a name that safetensors reserves; "
                         "export the others with --tensor");
    if (!safetensors_dtype_name(stored->dtype))
        return error_set(error, ENOTSUP,
                         "tensor \"%s\" has the dtype %s, which safetensors lacks; "
                         "export the others with --tensor",
                         stored->name, dtype_name(stored->dtype));
    struct planned_tensor *tensor = &plan->tensors[position];
    *tensor = (struct planned_tensor){
        .stored = stored,
        .dtype = options->dtype && dtype_castable(stored->dtype) ? options->dtype : stored->dtype,
        .ndim = stored->ndim,
        .position = position,
    };
    memcpy(tensor->shape, stored->shape, sizeof tensor->shape);
    if (options->tensor) {
        tensor->selection = &plan->selection;
        tensor->ndim = plan->selection.result_ndim;
        selection_shape(&plan->selection, tensor->shape);
    }
    int result =
        shape_check(tensor->dtype, tensor->ndim, tensor->shape, &tensor->size_bytes, error);
    plan->size_bytes += tensor->size_bytes;
    plan->cast_count += tensor->dtype != stored->dtype;
    return result;
}

static void warn_of_idle_cast(const struct plan *plan) {
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (dtype_castable(plan->tensors[i].dtype))
            return;
    }
    print_warning("--dtype casts nothing here: no tensor is float32, bfloat16 or float16");
}

/* With the widest elements first, every tensor is aligned although the format allows no padding. */
static int compare_for_alignment(const void *left, const void *right) {
    const struct planned_tensor *a = left;
    const struct planned_tensor *b = right;
    if (dtype_size(a->dtype) != dtype_size(b->dtype))
        return dtype_size(a->dtype) > dtype_size(b->dtype) ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void split_into_parts(struct plan *plan, uint64_t max_part_bytes) {
    size_t next = 0;
    do {
        struct planned_tensor *first = &plan->tensors[next];
        struct planned_part part = {.tensors = first};
        for (; next < plan->tensor_count; next++, part.count++) {
            uint64_t size_bytes = plan->tensors[next].size_bytes;
            if (part.size_bytes > 0 && size_bytes > 0 &&
                part.size_bytes + size_bytes > max_part_bytes)
                break;
            part.size_bytes += size_bytes;
        }
        qsort(first, part.count, sizeof *first, compare_for_alignment);
        plan->parts = memory_grow(plan->parts, plan->part_count, sizeof part);
        plan->parts[plan->part_count++] = part;
    } while (next < plan->tensor_count);
}

static int read_metadata(tarena_reader *reader, struct plan *plan, struct error *error) {
    tarena_buffer *view;
    int result = library_call(tarena_reader_blob(reader, METADATA_BLOB, &view), error);
    if (result < 0)
        return result;
    const struct tarena_array *blob = tarena_buffer_array(view);
    json_error_t problem;
    plan->metadata = json_loadb(blob->shape[0] > 0 ? blob->data : "", (size_t)blob->shape[0],
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    tarena_buffer_release(view);
    result = plan->metadata ? metadata_check(plan->metadata, error)
                            : error_set(error, EINVAL, "it is not valid JSON: %s", problem.text);
    if (result < 0)
        error_prefix(error, "the blob \"" METADATA_BLOB "\" cannot become " METADATA_KEY ": ");
    return result;
}

static int plan_blobs(tarena_reader *reader, bool whole_version, struct plan *plan,
                      struct error *error) {
    tarena_list *blobs;
    int result = library_call(tarena_list_blobs(reader, &blobs), error);
    if (result < 0)
        return result;
    const char *first_other = NULL;
    size_t others = 0;
    for (size_t i = 0; i < tarena_list_count(blobs); i++) {
        const char *name = tarena_list_tensor_at(blobs, i)->name;
        if (strcmp(name, METADATA_BLOB) == 0)
            result = read_metadata(reader, plan, error);
        else if (others++ == 0)
            first_other = name;
    }
    if (result == 0 && others > 0 && whole_version)
        print_warning("safetensors holds only tensors, so this leaves out %s: \"%s\"%s",
                      figure_counted(others, "blob").text, first_other, others > 1 ? ", ..." : "");
    tarena_list_free(blobs);
    return result;
}

int plan_make(tarena_reader *reader, const struct options *options, uint64_t max_part_bytes,
              struct plan *plan, struct error *error) {
    *plan = (struct plan){0};
    int result = list_tensors(reader, options, plan, error);
    if (result < 0)
        return result;
    plan->tensor_count = tarena_list_count(plan->listing);
    plan->tensors = memory_zeroed(plan->tensor_count, sizeof *plan->tensors);
    for (size_t i = 0; result == 0 && i < plan->tensor_count; i++)
        result = plan_tensor(plan, i, options, error);
    if (result < 0)
        return result;
    if (options->dtype)
        warn_of_idle_cast(plan);
    split_into_parts(plan, max_part_bytes);
    return plan_blobs(reader, !options->tensor, plan, error);
}

void plan_free(struct plan *plan) {
    tarena_list_free(plan->listing);
    free(plan->tensors);
    free(plan->parts);
    json_decref(plan->metadata);
    *plan = (struct plan){0};
}
