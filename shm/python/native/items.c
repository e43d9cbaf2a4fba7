#include "shm/python/native/items.h"

#include "shm/python/native/errors.h"

int items_open(struct items *items, const struct item_form *form, PyObject *object,
               struct scratch *scratch) {
    *items = (struct items){.form = form};
    PyTypeObject *type = Py_TYPE(object);
    if (PyDict_Check(object) || PyType_HasFeature(type, Py_TPFLAGS_MAPPING)) {
        items->values = scratch_own(scratch, PyMapping_Values(object));
        if (items->values != NULL)
            items->entries = scratch_own(scratch, PyMapping_Keys(object));
    } else if (PyUnicode_Check(object) || (type->tp_iter == NULL && !PySequence_Check(object))) {
        return FAIL(EBADTYPE, "items must be a mapping or an iterable of %s, not %s", form->text,
                    type->tp_name);
    } else {
        items->entries = scratch_own(scratch, PySequence_List(object));
    }
    if (items->entries == NULL)
        return -1;
    items->count = (size_t)PyList_GET_SIZE(items->entries);
    if (items->values != NULL && (size_t)PyList_GET_SIZE(items->values) != items->count)
        return FAIL(EINVAL, "the mapping of items changed size while it was read");
    if (items->count > TARENA_MAX_TENSORS)
        return FAIL(E2BIG, "%zu items in one call; the limit is %d", items->count,
                    TARENA_MAX_TENSORS);
    return 0;
}

int items_fields(const struct items *items, size_t index, PyObject *fields[MAX_ITEM_FIELDS]) {
    const struct item_form *form = items->form;
    PyObject *entry = PyList_GET_ITEM(items->entries, index);
    for (size_t i = 0; i < MAX_ITEM_FIELDS; i++)
        fields[i] = NULL;
    fields[0] = entry;
    if (items->values != NULL) {
        fields[form->value_field] = PyList_GET_ITEM(items->values, index);
        return 0;
    }
    if (form->least_fields == 1 && PyUnicode_Check(entry))
        return 0;
    if (!PyTuple_Check(entry))
        return FAIL(EBADTYPE, "item %zu must be a tuple %s, not %s", index, form->text,
                    Py_TYPE(entry)->tp_name);
    Py_ssize_t count = PyTuple_GET_SIZE(entry);
    if (count < form->least_fields || count > form->most_fields)
        return FAIL(EBADTYPE, "item %zu has %zd fields, but needs %zd to %zd of %s", index, count,
                    form->least_fields, form->most_fields, form->text);
    for (Py_ssize_t i = 0; i < count; i++)
        fields[i] = PyTuple_GET_ITEM(entry, i);
    return 0;
}
