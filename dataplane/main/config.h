/* tarenad's settings, from its command line and its configuration file. */
#pragma once

#include <sched.h>

#include "dataplane/ops/fleet/fleet.h"
#include "dataplane/ops/store.h"
#include "dataplane/ops/tier.h"
#include "dataplane/poller/listener.h"

#define MAX_GIVEN 256

enum config_action {
    ACTION_SERVE,
    ACTION_DESTROY,
    ACTION_HELP,
    ACTION_VERSION,
};

struct given {
    const struct setting *setting;
    const char *value;
    int line; /* of the file, or 0 for a flag */
};

struct config {
    enum config_action action;
    bool only_check;
    const char *socket;
    struct store_options store;
    struct watermarks watermarks;
    bool spill_threads_only;
    bool destroy_persisted;
    struct admission admission;
    int cores[CPU_SETSIZE]; /* the poller's, and then the workers' */
    int core_count;
    uint32_t max_clients;
    int ready_fd;
    bool busy_poll;
    bool ephemeral;
    bool exit_with_parent;
    const char *cluster_option; /* one that was given, if any */
    const char *key_file;
    char machine_name[HOST_NAME_MAX + 1];
    struct fleet_options fleet;
    const char *file;
    struct given given[MAX_GIVEN]; /* the flags, and then the lines that they do not override */
    int given_count;
    char file_values[64 * KIB];
};

/* Keeps pointers into `argv`. */
int config_parse(struct config *config, int argc, char **argv, struct error *error);

/* Starts the message with that setting's line, if it is from the file. Gives `status`. */
int config_blame(const struct config *config, const char *name, int status, struct error *error);

void config_print_help(void);

/* The settings that were given and count, as the lines of a file. */
void config_print_given(const struct config *config);
