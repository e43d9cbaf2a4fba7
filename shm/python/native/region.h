/* NumPy's basic indexing, as the library's slices. */
#pragma once

#include "shm/python/native/scratch.h"

/* Sets the item's slices from an np.s_ expression. NULL means the whole tensor. */
int region_parse(PyObject *region, struct scratch *scratch, struct tarena_get_item *item);
