#include "shm/python/native/listing.h"

PyObject *listing_end(struct call *call, int status, tarena_list *list, listing_entry *entry) {
    PyObject *entries = call_leave(call, status) < 0 ? NULL : PyList_New(0);
    for (size_t i = 0; entries != NULL && i < tarena_list_count(list); i++) {
        PyObject *converted = entry(list, i);
        if (converted == NULL || (converted != Py_None && PyList_Append(entries, converted) < 0))
            Py_CLEAR(entries);
        Py_XDECREF(converted);
    }
    tarena_list_free(list);
    return entries;
}

PyObject *listing_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}
