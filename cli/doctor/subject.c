#include "cli/doctor/subject.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/unit.h"
#include "cli/support/memory.h"
#include "cli/support/statistics.h"
#include "shm/channel/protocol.h"

#define INSTANCE_SOCKET "/run/tarena-%s/tarena.sock"
#define DAEMON_ERROR "tarenad: error: "

/* The one beside this program, or else the one on the PATH. */
static const char *find_daemon(struct exam *exam) {
    char resolved[PATH_MAX] = "";
    const char *ours[] = {realpath("/proc/self/exe", resolved) ?: "", program_invocation_name};
    for (size_t i = 0; i < ARRAY_COUNT(ours); i++) {
        const char *slash = strrchr(ours[i], '/');
        const char *path =
            slash ? exam_text(exam, "%.*s/tarenad", (int)(slash - ours[i]), ours[i]) : "";
        if (access(path, X_OK) == 0)
            return path;
    }
    return "tarenad";
}

/* Gives the daemon's complaint, if this line is one. */
static const char *take_line(struct exam *exam, char *line) {
    if (strncmp(line, DAEMON_ERROR, strlen(DAEMON_ERROR)) == 0)
        return exam_text(exam, "%s", line + strlen(DAEMON_ERROR));
    char *equals = strstr(line, " = ");
    if (equals) {
        *equals = '\0';
        if (!json_object_get(exam->settings, line))
            json_object_set_new_nocheck(exam->settings, line, json_array());
        json_array_append_new(json_object_get(exam->settings, line),
                              json_string_nocheck(equals + 3));
    }
    return NULL;
}

/* tarenad reads the file, so that the two cannot disagree about it. */
static bool read_settings(struct exam *exam) {
    exam->check = "settings";
    const char *daemon = find_daemon(exam);
    const char *command[] = {daemon, "--config", exam->config, "--check-config", NULL};
    const char *output;
    int status = exam_run(exam, command, &output);
    const char *complaint = NULL;
    char *lines = string_copy(output);
    for (char *rest = lines; rest;)
        complaint = take_line(exam, strsep(&rest, "\n")) ?: complaint;
    free(lines);
    const char *file = exam_quote(exam, exam->config);
    if (status < 0)
        exam_find(exam, VERDICT_FAULT, "PATH=$PATH:FOLDER_OF_TARENAD tarena doctor",
                  "cannot run %s to read %s: %s", daemon, exam->config, strerror(-status));
    else if (status != 0 && complaint && strstr(complaint, strerror(EACCES)) && geteuid() != 0)
        exam_find(exam, VERDICT_FAULT, exam_text(exam, "sudo tarena doctor --config %s", file),
                  "%s", complaint);
    else if (status != 0)
        exam_find(exam, VERDICT_FAULT, exam_text(exam, "sudoedit %s", file), "%s",
                  complaint ?: "tarenad --check-config failed without a word");
    else
        exam_find(exam, VERDICT_OK, NULL, "%s is valid", exam->config);
    return status == 0;
}

/* Without a file or a socket, the user may well mean a private daemon, which needs no folder. */
static void check_socket_folder(struct exam *exam, const struct options *options) {
    char *socket = string_copy(exam->socket);
    const char *folder = exam_text(exam, "%s", dirname(socket));
    free(socket);
    const char *existing = exam_existing(exam, folder);
    if (!exam->unit && (exam->config || options->socket) && !exam_may_write(exam, existing))
        exam_find(
            exam, VERDICT_FAULT,
            exam_text(exam, "sudo install -d -o %s %s", exam_user(exam), exam_quote(exam, folder)),
            "user %s cannot make the socket in %s", exam_user(exam), existing);
}

/* False if there is a daemon that does not answer. */
static bool ask_daemon(struct exam *exam, const struct invocation *invocation) {
    exam->check = "daemon";
    struct invocation asking = *invocation;
    asking.options.socket = exam->socket;
    struct error error;
    tarena_client *client = NULL;
    int result = invocation_connect(&asking, &client, &error)
                     ?: statistics_fetch(client, &exam->stats, &error);
    tarena_disconnect(client);
    const char *socket = exam_quote(exam, exam->socket);
    if (result == 0)
        exam_find(exam, VERDICT_OK, NULL, "tarenad %s, pid %s, answers at %s",
                  text_at(exam->stats, "release"), id_at(exam->stats, "pid").text, exam->socket);
    else if (result == -ECONNREFUSED)
        exam_find(exam, VERDICT_SKIPPED, NULL, "none is running at %s, so this is about %s",
                  exam->socket, exam->config ? "one with those settings" : "one without flags");
    else if (result == -EACCES || result == -EPERM)
        exam_find(exam, VERDICT_FAULT, exam_text(exam, "sudo tarena doctor --socket %s", socket),
                  "%s", error.message);
    else
        exam_find(exam, VERDICT_FAULT,
                  exam->unit
                      ? unit_restart(exam)
                      : exam_text(exam, "sudo fuser -k %s.lock  # and start it again", socket),
                  "%s", error.message);
    return result == 0 || result == -ECONNREFUSED;
}

static void take_from_daemon(struct exam *exam) {
    const json_t *poller = json_object_get(exam->stats, "poller");
    const json_t *core = json_object_get(poller, "core");
    exam->arena_bytes = number_at(json_object_get(exam->stats, "arena"), "size_bytes");
    exam->spill_folders = json_object_get(json_object_get(exam->stats, "spill"), "paths");
    exam->poller_core = json_is_integer(core) ? (int)json_integer_value(core) : -1;
    if (exam->poller_core >= 0)
        CPU_SET(exam->poller_core, &exam->cores);
    const json_t *workers = json_object_get(poller, "worker_cores");
    for (size_t i = 0; i < json_array_size(workers); i++)
        CPU_SET((size_t)json_integer_value(json_array_get(workers, i)), &exam->cores);
}

/* tarenad has accepted the values. */
static void take_from_settings(struct exam *exam) {
    struct error error;
    size_parse(exam_setting(exam, "arena", "1GiB"), &exam->arena_bytes, &error);
    exam->spill_folders = json_object_get(exam->settings, "spill-dir");
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
    int last = CPU_SETSIZE - 1;
    while (last > 0 && !CPU_ISSET(last, &allowed))
        last--;
    exam->poller_core =
        cores_parse(exam_setting(exam, "cores", exam_text(exam, "%d", last)), &exam->cores);
}

/* The file of the unit that serves there, if there is one. */
static const char *config_for_socket(struct exam *exam) {
    char name[NAME_MAX + 1] = "tarena";
    bool is_instance = sscanf(exam->socket, "/run/tarena-%255[^/]", name) == 1 &&
                       strcmp(exam->socket, exam_text(exam, INSTANCE_SOCKET, name)) == 0;
    if (!is_instance && strcmp(exam->socket, DEFAULT_SOCKET) != 0)
        return NULL;
    const char *config = exam_text(exam, TARENA_CONFIG_FOLDER "/%s.conf", name);
    return access(config, F_OK) == 0 ? config : NULL;
}

static const char *unit_for_config(struct exam *exam) {
    struct stat given, units;
    const char *slash = strrchr(exam->config, '/');
    const char *name = slash ? slash + 1 : exam->config;
    const char *folder = exam_text(exam, "%.*s.", (int)(name - exam->config), exam->config);
    const char *suffix = strrchr(name, '.');
    if (!suffix || strcmp(suffix, ".conf") != 0 || stat(folder, &given) < 0 ||
        stat(TARENA_CONFIG_FOLDER, &units) < 0 || given.st_dev != units.st_dev ||
        given.st_ino != units.st_ino)
        return NULL;
    if (strcmp(name, "tarena.conf") == 0)
        return "tarena";
    return exam_text(exam, "tarena@%.*s", (int)(suffix - name), name);
}

bool exam_begin(struct exam *exam, const struct invocation *invocation) {
    const struct options *options = &invocation->options;
    const char *from_environment = getenv("TARENA_SOCKET");
    *exam = (struct exam){
        .socket = options->socket
                      ?: from_environment && *from_environment ? from_environment
                                                               : DEFAULT_SOCKET,
        .config = options->config,
        .settings = json_object(),
        .findings = json_array(),
        .strings = json_array(),
    };
    exam->config = exam->config ?: config_for_socket(exam);
    exam->unit = exam->config ? unit_for_config(exam) : NULL;
    bool valid = !exam->config || read_settings(exam);
    /* tarena@NAME.service gives its socket as a flag. */
    const char *instance = exam->unit ? strchr(exam->unit, '@') : NULL;
    if (!options->socket)
        exam->socket = instance ? exam_text(exam, INSTANCE_SOCKET, instance + 1)
                                : exam_setting(exam, "socket", exam->socket);
    /* The socket of a file that cannot be read is not known. */
    if ((!valid && options->config && !options->socket) || !ask_daemon(exam, invocation))
        return false;
    if (exam->stats) {
        take_from_daemon(exam);
    } else {
        take_from_settings(exam);
        check_socket_folder(exam, options);
    }
    return valid || exam->stats;
}

void exam_end(struct exam *exam) {
    json_decref(exam->settings);
    json_decref(exam->stats);
    json_decref(exam->findings);
    json_decref(exam->strings);
}
