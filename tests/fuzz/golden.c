#include "tests/fuzz/golden.h"

#include <glob.h>

#include "dataplane/arena/mapped_file.h"
#include "tests/fuzz/harness.h"

const struct golden_file *golden_files(void) {
    static struct golden_file files[32];
    static glob_t paths;
    if (files->name)
        return files;
    insist(glob(GOLDEN_FOLDER "/*/*", 0, NULL, &paths) == 0 && paths.gl_pathc < ARRAY_COUNT(files));
    struct golden_file *next = files;
    for (char **path = paths.gl_pathv; *path; path++) {
        if (strstr(basename(*path), ".new") || strstr(basename(*path), ".arena"))
            continue;
        struct mapped_file file;
        struct error error;
        insist(mapped_file_read(&file, *path, &error) == 0);
        *next++ = (struct golden_file){*path + sizeof GOLDEN_FOLDER, {file.base, file.size_bytes}};
    }
    return files;
}
