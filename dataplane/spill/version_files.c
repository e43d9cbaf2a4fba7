#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/spill/disk.h"
#include "dataplane/spill/files.h"

struct version_file_name version_file_name(uint64_t number) {
    struct version_file_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu64 ".version", number);
    return name;
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t first = *(const uint64_t *)left;
    uint64_t second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

static void take_entry(int folder_fd, const char *name, bool tidy, struct bytes *numbers) {
    uint64_t number = strtoull(name, NULL, 10);
    struct version_file_name expected = version_file_name(number);
    size_t length = strlen(expected.text);
    if (number == 0 || strncmp(name, expected.text, length) != 0)
        return;
    if (name[length] == '\0')
        bytes_append(numbers, &number, sizeof number);
    else if (tidy && strcmp(name + length, DISK_UNFINISHED_SUFFIX) == 0)
        unlinkat(folder_fd, name, 0);
}

int version_files_list(const struct spill_file *first, bool tidy, struct bytes *numbers,
                       struct error *error) {
    DIR *folder = opendir(first->folder.path);
    if (!folder)
        return error_from_errno(error, "cannot list %s", first->folder.path);
    const struct dirent *entry;
    while ((errno = 0, entry = readdir(folder)))
        take_entry(first->folder_fd, entry->d_name, tidy, numbers);
    int status = errno != 0        ? error_from_errno(error, "cannot list %s", first->folder.path)
                 : numbers->failed ? error_out_of_memory(error)
                                   : 0;
    closedir(folder);
    if (status == 0 && numbers->size > 0)
        qsort(numbers->data, numbers->size / sizeof(uint64_t), sizeof(uint64_t), compare_numbers);
    return status;
}
