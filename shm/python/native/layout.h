/* The geometry of <tarena/layout.h> as plain tuples. tarena.layout gives them names. */
#pragma once

#include "shm/python/native/api.h"

extern PyMethodDef layout_functions[];
