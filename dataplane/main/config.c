#include "dataplane/main/config.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "dataplane/main/cluster_config.h"
#include "dataplane/main/config_file.h"
#include "dataplane/main/host_config.h"
#include "shm/base/number.h"

static int set_file(struct config *config, const char *value, struct error *error) {
    if (config->file)
        return error_set(error, EINVAL, "there can be only one file");
    config->file = value;
    return *value ? 0 : error_set(error, EINVAL, "the path is empty");
}

static int set_ready_fd(struct config *config, const char *value, struct error *error) {
    long number;
    if (!is_number(value, INT_MAX, &number) || fcntl((int)number, F_GETFD) < 0)
        return error_set(error, EINVAL, "\"%s\" is not an open descriptor", value);
    config->ready_fd = (int)number;
    return 0;
}

#define SWITCH(function, field, value_)                                                  \
    static int function(struct config *config, const char *value, struct error *error) { \
        (void)value;                                                                     \
        (void)error;                                                                     \
        config->field = value_;                                                          \
        return 0;                                                                        \
    }

SWITCH(set_ephemeral, ephemeral, true)
SWITCH(set_exit_with_parent, exit_with_parent, true)
SWITCH(set_destroy, action, MAX(config->action, ACTION_DESTROY)) /* --help still only prints */
SWITCH(set_destroy_persisted, destroy_persisted, true)
SWITCH(set_check, only_check, true)
SWITCH(set_help, action, ACTION_HELP)
SWITCH(set_version, action, ACTION_VERSION)

const struct setting command_settings[] = {
    {"config", "FILE", set_file, "read key = value lines; flags override them"},
    {"check-config", NULL, set_check, "check the settings, print them and exit (also --check)"},
    {"ephemeral", NULL, set_ephemeral, "a private store: no file, and versions start at 1"},
    {"exit-with-parent", NULL, set_exit_with_parent, "stop when the parent process ends"},
    {"ready-fd", "FD", set_ready_fd, "write \"ready\" to this descriptor once serving"},
    {"destroy", NULL, set_destroy, "free a stopped daemon's arena; keep what was persisted"},
    {"destroy-persisted", NULL, set_destroy_persisted, "the same, and remove that too"},
    {"version", NULL, set_version, "print the release"},
    {"help", NULL, set_help, "print this"},
    {NULL, NULL, NULL, NULL},
};

static void print_settings(const struct setting *setting) {
    for (; setting->name; setting++) {
        int width = printf("  --%s %s", setting->name, setting->value_name ?: "");
        printf("%*s%s\n", 31 - width, "", setting->help);
    }
}

void config_print_help(void) {
    printf("Usage: tarenad [OPTION]...\n"
           "Serves a shared-memory arena of tensors to the processes of this host.\n\n");
    print_settings(host_settings);
    printf("\nWith other hosts:\n");
    print_settings(cluster_settings);
    printf("\nOnly on the command line:\n");
    print_settings(command_settings);
    printf("\nExamples: tarenad --socket /tmp/tarena.sock --arena 16GiB --cores 2-3\n"
           "          tarenad --config /etc/tarena/tarena.conf --check-config\n");
}

static void print_given(const struct config *config, const struct setting *setting) {
    for (; setting->name; setting++) {
        const struct given *last = setting_given(config, setting);
        for (const struct given *given = config->given; last && given <= last; given++)
            if (given == last || (given->setting == setting && setting_repeats(setting)))
                printf("%s = %s\n", setting->name, given->value);
    }
}

void config_print_given(const struct config *config) {
    print_given(config, host_settings);
    print_given(config, cluster_settings);
}

/* Only whole names match: a short form would stop working once a later option shares it. */
static const struct setting *find_flag(const char *argument) {
    if (strcmp(argument, "-h") == 0)
        argument = "--help";
    if (strcmp(argument, "--check") == 0)
        argument = "--check-config";
    if (strncmp(argument, "--", 2) != 0)
        return NULL;
    struct text name = {argument + 2, strcspn(argument + 2, "=")};
    return setting_find(host_settings, name)
               ?: setting_find(cluster_settings, name) ?: setting_find(command_settings, name);
}

static int refuse_flag(const char *argument, struct error *error) {
    char name[64];
    const char *start = argument + strspn(argument, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct suggestion suggestion = {.typed = name};
    settings_suggest(&suggestion, host_settings);
    settings_suggest(&suggestion, cluster_settings);
    settings_suggest(&suggestion, command_settings);
    error_format(error, "unknown option \"%s\"", argument);
    if (suggestion.best)
        error_append(error, "; did you mean --%s?", suggestion.best);
    return -EINVAL;
}

static int read_flags(struct config *config, int argc, char **argv, struct error *error) {
    for (int i = 1; i < argc; i++) {
        bool negated = strcmp(argv[i], "--no-busy-poll") == 0;
        const struct setting *setting = find_flag(negated ? "--busy-poll" : argv[i]);
        if (!setting)
            return refuse_flag(argv[i], error);
        const char *value = strchr(argv[i], '=');
        if (value)
            value++;
        else if (setting->value_name && i + 1 < argc)
            value = argv[++i];
        if (!value != !setting->value_name)
            return error_set(error, EINVAL, "--%s takes %s", setting->name,
                             setting->value_name ?: "no value");
        if (value && !*value && strcmp(setting->value_name, "DIR") == 0)
            return error_set(error, EINVAL, "--%s: the folder's path is empty", setting->name);
        struct given given = {setting, value ?: negated ? "no" : "yes", 0};
        int status = setting_apply(config, given, error);
        if (status < 0) {
            error_prefix(error, "--%s: ", setting->name);
            return status;
        }
    }
    return 0;
}

static int check_together(struct config *config, struct error *error) {
    struct spill_options *spill = &config->store.spill;
    spill->nameless = config->ephemeral;
    if (config->destroy_persisted && config->action == ACTION_SERVE)
        config->action = ACTION_DESTROY;
    if (spill->folder_count == 0 && (spill->size_bytes > 0 || config->destroy_persisted))
        return error_set(error, EINVAL, "--%s needs a --spill-dir",
                         config->destroy_persisted ? "destroy-persisted" : "spill-size");
    if (spill->size_bytes > 0 && spill->size_bytes / MIB < spill->folder_count)
        return error_set(error, EINVAL, "--spill-size: %u folders need at least 1 MiB each",
                         spill->folder_count);
    if (config->ephemeral && (config->store.state_folder || config->action == ACTION_DESTROY))
        return error_set(error, EINVAL, "--ephemeral keeps no state, so it cannot go with --%s",
                         config->store.state_folder ? "state-dir" : "destroy");
    return 0;
}

int config_blame(const struct config *config, const char *name, int status, struct error *error) {
    const struct given *given = setting_given(config, setting_find(host_settings, text_of(name)));
    if (given && given->line > 0)
        error_prefix(error, "%s:%d: %s: ", config->file, given->line, name);
    return status;
}

/* What is wrong with settings together begins with the one at fault, whose line this adds. */
static void add_line(const struct config *config, struct error *error) {
    char flag[64];
    snprintf(flag, sizeof flag, "%.*s", (int)strcspn(error->message, " :"), error->message);
    const struct given *given = setting_given(config, find_flag(flag));
    if (given && given->line > 0)
        error_prefix(error, "%s:%d: ", config->file, given->line);
}

int config_parse(struct config *config, int argc, char **argv, struct error *error) {
    host_config_init(config);
    cluster_config_init(config);
    int status = read_flags(config, argc, argv, error);
    if (status < 0 || config->action >= ACTION_HELP)
        return status;
    status = config->file ? config_file_read(config, error) : 0;
    if (status < 0)
        return status;
    status = check_together(config, error) ?: cluster_config_check(config, error);
    if (status < 0)
        add_line(config, error);
    return status;
}
