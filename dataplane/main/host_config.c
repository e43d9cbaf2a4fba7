#include "dataplane/main/host_config.h"

#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "shm/base/number.h"
#include "shm/base/size.h"
#include "shm/channel/protocol.h"

static int set_socket(struct config *config, const char *value, struct error *error) {
    (void)error;
    config->socket = value;
    return 0;
}

static int parse_capacity(const char *value, uint64_t *size_bytes, struct error *error) {
    int status = parse_size(value, size_bytes, error);
    if (status == 0 && (*size_bytes < MIB || *size_bytes > GIB << 20))
        return error_set(error, EINVAL, "%s is not between 1 MiB and 1 PiB",
                         size_format(*size_bytes).text);
    return status;
}

static int set_arena(struct config *config, const char *value, struct error *error) {
    return parse_capacity(value, &config->store.arena.size_bytes, error);
}

static int set_arena_dir(struct config *config, const char *value, struct error *error) {
    (void)error;
    config->store.arena.folder = value;
    return 0;
}

static int set_state_dir(struct config *config, const char *value, struct error *error) {
    (void)error;
    config->store.state_folder = value;
    return 0;
}

static int add_spill_dir(struct config *config, const char *value, struct error *error) {
    struct spill_options *spill = &config->store.spill;
    if (spill->folder_count == MAX_SPILL_FILES)
        return error_set(error, E2BIG, "there can be at most %d", MAX_SPILL_FILES);
    spill->folders[spill->folder_count++] = value;
    return 0;
}

static int set_spill_size(struct config *config, const char *value, struct error *error) {
    return parse_capacity(value, &config->store.spill.size_bytes, error);
}

static bool take_percentage(const char **at, long *percent) {
    if (!take_number(at, 100, percent))
        return false;
    take_mark(at, '%');
    return true;
}

static int set_spill_watermarks(struct config *config, const char *value, struct error *error) {
    const char *at = value;
    long low;
    long high;
    if (!take_percentage(&at, &low) || !take_mark(&at, ',') || !take_percentage(&at, &high) ||
        *at != '\0' || low > high)
        return error_set(error, EINVAL,
                         "\"%s\" is not two percentages with the lower first, such as 75,90",
                         value);
    config->watermarks = (struct watermarks){(uint32_t)low, (uint32_t)high};
    return 0;
}

static int set_spill_io(struct config *config, const char *value, struct error *error) {
    config->spill_threads_only = strcasecmp(value, "threads") == 0;
    if (!config->spill_threads_only && strcasecmp(value, "auto") != 0)
        return refuse_word(value, "auto or threads", WORDS("auto", "threads"), error);
    return 0;
}

static int set_huge_pages(struct config *config, const char *value, struct error *error) {
    static const char *const words[] = {
        [HUGE_PAGES_AUTO] = "auto", [HUGE_PAGES_ON] = "on", [HUGE_PAGES_OFF] = "off"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            config->store.arena.huge_pages = (enum huge_pages)i;
            return 0;
        }
    }
    bool on;
    int status = refuse_word(value, "auto, on or off", WORDS("auto", "on", "off"), error);
    if (is_yes_or_no(value, &on))
        error_format(error, "\"%s\" is not auto, on or off; did you mean \"%s\"?", value,
                     on ? "on" : "off");
    return status;
}

static int set_numa(struct config *config, const char *value, struct error *error) {
    long node;
    if (strcasecmp(value, "auto") == 0)
        node = NUMA_AUTO;
    else if (strcasecmp(value, "none") == 0)
        node = NUMA_NONE;
    else if (strcasecmp(value, "interleave") == 0)
        node = NUMA_INTERLEAVE;
    else if (!is_number(value, INT_MAX, &node))
        return refuse_word(value, "auto, none, interleave or a node",
                           WORDS("auto", "none", "interleave"), error);
    config->store.arena.numa = (int)node;
    return 0;
}

static int set_cores(struct config *config, const char *value, struct error *error) {
    config->core_count = 0;
    if (strcasecmp(value, "none") == 0)
        return 0;
    cpu_set_t seen;
    CPU_ZERO(&seen);
    for (const char *at = value;;) {
        long first = 0;
        bool valid = take_number(&at, CPU_SETSIZE - 1, &first);
        long last = first;
        if (valid && take_mark(&at, '-'))
            valid = take_number(&at, CPU_SETSIZE - 1, &last) && last >= first;
        bool more = take_mark(&at, ',');
        if (!valid || (!more && *at != '\0'))
            return refuse_word(value, "none, or a list such as 3 or 3,8-11", WORDS("none"), error);
        for (long core = first; core <= last; core++) {
            if (CPU_ISSET(core, &seen))
                return error_set(error, EINVAL, "core %ld is given twice", core);
            CPU_SET(core, &seen);
            config->cores[config->core_count++] = (int)core;
        }
        if (!more)
            return 0;
    }
}

static int refuse_group(const char *name, struct error *error) {
    char nearest[64] = "";
    struct suggestion suggestion = {.typed = name};
    setgrent();
    for (const struct group *group; (group = getgrent());) {
        suggestion_consider(&suggestion, group->gr_name, group->gr_name);
        /* The next entry overwrites this one. */
        if (suggestion.best == group->gr_name) {
            snprintf(nearest, sizeof nearest, "%s", group->gr_name);
            suggestion.best = nearest;
        }
    }
    endgrent();
    error_format(error, "there is no group \"%s\"", name);
    return refuse_with(&suggestion, error);
}

static int find_group(const char *name, struct admitted_group *found, struct error *error) {
    const struct group *group = getgrnam(name);
    long number = group ? group->gr_gid : 0;
    if (!group && !is_number(name, NO_GROUP - 1, &number))
        return refuse_group(name, error);
    found->id = (gid_t)number;
    snprintf(found->name, sizeof found->name, "%s", name);
    return 0;
}

static int set_writers(struct config *config, const char *value, struct error *error) {
    return find_group(value, &config->admission.writers, error);
}

static int set_readers(struct config *config, const char *value, struct error *error) {
    return find_group(value, &config->admission.readers, error);
}

static int set_max_clients(struct config *config, const char *value, struct error *error) {
    long number;
    if (!is_number(value, 1000000, &number) || number == 0)
        return error_set(error, EINVAL, "\"%s\" is not a number from 1 to 1000000", value);
    config->max_clients = (uint32_t)number;
    return 0;
}

static int set_busy_poll(struct config *config, const char *value, struct error *error) {
    return is_yes_or_no(value, &config->busy_poll)
               ? 0
               : refuse_word(value, "yes or no", WORDS("yes", "no", "true", "false", "on", "off"),
                             error);
}

const struct setting host_settings[] = {
    {"socket", "PATH", set_socket, "default: $TARENA_SOCKET, or " DEFAULT_SOCKET},
    {"arena", "SIZE", set_arena, "such as 512MiB or 64G; default 1GiB"},
    {"arena-dir", "DIR", set_arena_dir, "a folder on hugetlbfs or tmpfs for the arena's file"},
    {"state-dir", "DIR", set_state_dir, "a folder on tmpfs for the journal; default in /dev/shm"},
    {"spill-dir", "DIR", add_spill_dir, "spill and persist here; repeat it to stripe over drives"},
    {"spill-size", "SIZE", set_spill_size, "of all spill files; default 90% of the free space"},
    {"spill-watermarks", "LOW,HIGH", set_spill_watermarks,
     "evict from HIGH% full down to LOW%; default 75,90"},
    {"spill-io", "HOW", set_spill_io, "auto (io_uring if allowed) or threads"},
    {"huge-pages", "WHEN", set_huge_pages, "auto (default), on or off"},
    {"numa", "WHERE", set_numa, "auto (the poller's node), none, interleave or a node"},
    {"cores", "LIST", set_cores, "the poller's core and then copy workers' (3,8-11), or none"},
    {"busy-poll", NULL, set_busy_poll, "never sleep; --no-busy-poll overrides a file"},
    {"writers", "GROUP", set_writers, "admit this group to read and write"},
    {"readers", "GROUP", set_readers, "admit this group to read"},
    {"max-clients", "N", set_max_clients, "default 4096"},
    {NULL, NULL, NULL, NULL},
};

void host_config_init(struct config *config) {
    const char *socket = getenv("TARENA_SOCKET");
    *config = (struct config){
        .socket = socket && *socket ? socket : DEFAULT_SOCKET,
        .store.arena = {.size_bytes = GIB, .numa = NUMA_AUTO},
        .watermarks = {75, 90},
        .admission = ADMIT_NO_GROUP,
        .max_clients = 4096,
        .ready_fd = -1,
    };
    /* The last core, since the first ones tend to take interrupts. */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed))
            config->cores[0] = core;
    config->core_count = 1;
}
