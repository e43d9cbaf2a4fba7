/* The fixed points of the safetensors format. A file is a little-endian 64-bit length, a JSON
 * header of that length, and then the tensors' bytes without a gap. */
#pragma once

#include <stdint.h>

#define LENGTH_FIELD_BYTES 8
#define MAX_HEADER_BYTES 100000000 /* the safetensors package refuses more */
#define METADATA_KEY "__metadata__"
#define METADATA_BLOB "safetensors.metadata"

#define FILE_SUFFIX ".safetensors"
#define INDEX_SUFFIX ".index.json"

/* tarena's dtype for a name such as "BF16", or 0. */
int32_t safetensors_dtype_from_name(const char *name);

/* NULL if the format lacks this dtype. */
const char *safetensors_dtype_name(int32_t dtype);

/* The N of a name that ends in "-00001-of-0000N.safetensors", or 0 for any other name.
 * `stem_bytes` gets the length of what comes before, and `number` the part's own. */
unsigned safetensors_part_count(const char *name, int *stem_bytes, unsigned *number);
