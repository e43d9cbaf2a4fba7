/* Aligned columns on standard output. */
#pragma once

#include <stddef.h>

struct columns {
    /* One letter a column: 'l' or 'r', for the side that its cells keep to. */
    const char *alignment;
    char **cells;
    size_t cell_count;
};

/* Adds one row: a string for each column. The strings are copied and escaped. */
#define columns_row(table, ...)                                  \
    columns_add_row((table), (const char *const[]){__VA_ARGS__}, \
                    sizeof((const char *const[]){__VA_ARGS__}) / sizeof(const char *))

void columns_add_row(struct columns *table, const char *const *cells, size_t count);

/* Prints the rows and frees them. */
void columns_print(struct columns *table);
