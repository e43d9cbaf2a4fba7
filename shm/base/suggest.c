#include "shm/base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "shm/base/macros.h"

#define MAX_WORD_BYTES 32

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest letters to insert, drop, replace, or swap with their neighbour. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t cost[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1] = {0};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

/* Lower is nearer: a slip or two; the word's start; the word and a further one; more slips. */
static size_t remoteness(const char *typed, size_t typed_length, const char *spelling,
                         size_t length) {
    const size_t step = 4 * (size_t)MAX_WORD_BYTES;
    size_t edits = edit_distance(typed, typed_length, spelling, length);
    bool slipped = edits <= (length + 1) / 3;
    bool starts_it = strncasecmp(typed, spelling, typed_length) == 0;
    bool goes_on = typed_length > length && strncasecmp(typed, spelling, length) == 0 &&
                   strchr("-_ ", typed[length]);
    if (!slipped && !starts_it && !goes_on)
        return SIZE_MAX;
    size_t kind = (slipped || starts_it) && edits <= 2 ? 0 : starts_it ? 1 : goes_on ? 2 : 3;
    return kind * step + 2 * edits + !starts_it;
}

void suggestion_consider(struct suggestion *suggestion, const char *spelling, const char *answer) {
    size_t typed_length = strlen(suggestion->typed);
    size_t length = strlen(spelling);
    if (typed_length == 0 || typed_length > MAX_WORD_BYTES || length > MAX_WORD_BYTES)
        return;
    size_t distance = remoteness(suggestion->typed, typed_length, spelling, length);
    if (distance != SIZE_MAX && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = answer;
        suggestion->distance = distance;
    }
}
