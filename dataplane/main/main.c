/* tarenad: takes its socket, its cores and its arena, serves, and gives them back. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/main/cluster_config.h"
#include "dataplane/main/notify.h"
#include "dataplane/main/shutdown.h"
#include "dataplane/ops/tables/registry.h"
#include "dataplane/poller/log.h"
#include "shm/base/clock.h"
#include "shm/base/instance.h"
#include "shm/base/size.h"
#include "shm/channel/control.h"

#define EXIT_MISUSE 2
#define VERSION_EPOCH_UNIX_S INT64_C(1767225600) /* the start of 2026 */

struct daemon {
    struct config config;
    pid_t parent_pid;
    char lock_path[PATH_MAX];
    struct store store;
    struct copier copier;
    struct server server;
    struct notifier notifier;
    struct error error;
};

/* Nothing is sure to survive a reboot but the clock. No daemon publishes a million versions a
 * second, so counting on from the time in microseconds never meets an earlier daemon's numbers. */
static uint64_t version_floor(void) {
    int64_t since_epoch_ms = clock_unix_ns() / NS_PER_MS - VERSION_EPOCH_UNIX_S * 1000;
    return (uint64_t)MAX(since_epoch_ms + 1, 0) * 1000;
}

static int announce(struct daemon *daemon) {
    const struct backing *backing = &daemon->store.backing;
    if (backing->fallback.message[0])
        log_line(LOG_WARNING, "the arena is on tmpfs, which is slower than huge pages: %s",
                 backing->fallback.message);
    if (!spill_files_are_direct(&daemon->store.spill))
        log_line(LOG_WARNING, "spilling on a slower path: " WHY_NOT_DIRECT);
    uint64_t versions = daemon->server.stored->versions;
    if (versions > 0)
        log_line(LOG_INFO, "%s %" PRIu64 " version%s",
                 daemon->store.adopted ? "adopted the arena, with" : "restored from disk", versions,
                 versions == 1 ? "" : "s");
    uint32_t tables = daemon->server.registry->count;
    if (tables > 0)
        log_line(LOG_INFO, "%s %u table%s", daemon->store.adopted ? "adopted" : "knows of", tables,
                 tables == 1 ? "" : "s");
    log_line(LOG_INFO, "serving %s on %s, in pages of %s", size_format(backing->size_bytes).text,
             daemon->config.socket, size_format(backing->page_bytes).text);
    const struct fleet *fleet = daemon->server.fleet;
    if (fleet)
        log_line(LOG_INFO, "host \"%s\" of cluster \"%s\", at %s on %s", fleet->self.name,
                 fleet->options->cluster.name, fleet->address.text, fleet->link->driver);
    notify_ready(&daemon->notifier, daemon->config.socket, backing);
    int fd = daemon->config.ready_fd;
    if (fd < 0)
        return 0;
    if (write(fd, "ready\n", 6) < 0)
        return error_from_errno(&daemon->error, "cannot write to --ready-fd");
    if (fd > STDERR_FILENO)
        close(fd);
    return 0;
}

static int run_poller(struct daemon *daemon) {
    struct poller *poller = &daemon->server.poller;
    struct shutdown shutdown;
    int status = shutdown_watch(&shutdown, poller, daemon->parent_pid, &daemon->error);
    /* A program's private daemon must not speak for that program's service. */
    if (status == 0 && !daemon->config.exit_with_parent)
        status = notify_start(&daemon->notifier, poller, &daemon->error);
    if (status == 0)
        status = announce(daemon);
    if (status == 0)
        poller_run(poller);
    notify_stop(&daemon->notifier);
    shutdown_unwatch(&shutdown);
    return status;
}

static int serve(struct daemon *daemon) {
    const struct config *config = &daemon->config;
    int listener = listener_open(config->socket, &daemon->error);
    if (listener < 0)
        return listener;
    int socket_file = open(config->socket, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct server_options options = {
        .socket = config->socket,
        .admission = config->admission,
        .max_clients = config->max_clients,
        .core = config->core_count > 0 ? config->cores[0] : -1,
        .busy_poll = config->busy_poll,
        .last_version = config->ephemeral ? 0 : version_floor(),
        .watermarks = config->watermarks,
        .spill_threads_only = config->spill_threads_only,
        .fleet = config->cluster_option ? &config->fleet : NULL,
    };
    struct server *server = &daemon->server;
    int status =
        server_init(server, &options, &daemon->store, &daemon->copier, listener, &daemon->error);
    if (status == 0) {
        status = run_poller(daemon);
        server_destroy(server);
    }
    unlink_if_same(config->socket, socket_file);
    close_fds(&socket_file, 1);
    return status;
}

static int run_with_arena(struct daemon *daemon) {
    const struct config *config = &daemon->config;
    struct store_options options = config->store;
    char socket_path[PATH_MAX];
    if (!realpath(daemon->lock_path, socket_path))
        return error_from_errno(&daemon->error, "cannot resolve %s", daemon->lock_path);
    struct instance_name instance = instance_name(socket_path);
    options.arena.instance = config->ephemeral ? NULL : instance.text;
    if (config->action == ACTION_DESTROY)
        return store_destroy(&options, config->destroy_persisted, &daemon->error);

    int status = copier_start(&daemon->copier, config->cores + 1, MAX(config->core_count - 1, 0),
                              config->busy_poll, &daemon->error);
    /* Pinned before the arena is allocated, so that it comes from this core's node. */
    if (status == 0 && config->core_count > 0)
        status = pin_thread(pthread_self(), config->cores[0], &daemon->error);
    if (status == 0) {
        status = store_open(&daemon->store, &options, &daemon->error) ?: serve(daemon);
        store_close(&daemon->store);
    }
    copier_stop(&daemon->copier);
    return status;
}

static int run_with_socket_lock(struct daemon *daemon) {
    const char *socket = daemon->config.socket;
    struct sockaddr_un address;
    struct folder folder;
    int status = control_address(&address, socket, &daemon->error);
    if (status == 0)
        status = folder_create(&folder, dirname(address.sun_path), &daemon->error);
    if (status < 0)
        return status;
    snprintf(daemon->lock_path, sizeof daemon->lock_path, "%s.lock", socket);
    int lock = open_locked(daemon->lock_path, &daemon->error);
    if (lock == -EBUSY)
        error_format(&daemon->error, "another tarenad is serving %s; stop it%s", socket,
                     daemon->config.action == ACTION_DESTROY
                         ? " first"
                         : ", or give this one another --socket");
    status = lock < 0 ? lock : run_with_arena(daemon);
    if (lock >= 0) {
        unlink_if_same(daemon->lock_path, lock);
        close(lock);
    }
    /* A container that has mounted this folder would not see a new one of the same name. */
    if (status < 0 || !daemon->store.keep)
        folder_remove(&folder);
    return status;
}

static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* The settings that name a part of this machine. */
static int check_hardware(const struct config *config, struct error *error) {
    cpu_set_t before;
    sched_getaffinity(0, sizeof before, &before);
    int status = 0;
    for (int i = 0; i < config->core_count && status == 0; i++)
        status = pin_thread(pthread_self(), config->cores[i], error);
    sched_setaffinity(0, sizeof before, &before);
    if (status < 0)
        return config_blame(config, "cores", status, error);
    status = numa_check(config->store.arena.numa, error);
    return status < 0 ? config_blame(config, "numa", status, error) : 0;
}

/* What can be told without changing anything, and so also beside a daemon that is serving. */
static int check(const struct config *config, struct error *error) {
    struct sockaddr_un address;
    int status = control_address(&address, config->socket, error)
                     ?: cluster_config_check_files(config, error);
    if (status < 0)
        return status;
    config_print_given(config);
    if (fflush(stdout) != 0)
        return error_from_errno(error, "cannot write to standard output");
    log_line(LOG_INFO, "the settings are valid");
    return 0;
}

static int run(struct daemon *daemon) {
    struct config *config = &daemon->config;
    bool joins = config->cluster_option && config->action == ACTION_SERVE;
    int status = joins ? cluster_config_load_key(config, &daemon->error) : 0;
    if (status == 0 && config->action == ACTION_SERVE)
        status = check_hardware(config, &daemon->error);
    if (status < 0 || config->only_check)
        return status ?: check(config, &daemon->error);
    daemon->parent_pid = config->exit_with_parent ? getppid() : 0;
    shutdown_block_signals();
    raise_descriptor_limit();
    status = run_with_socket_lock(daemon);
    if (status == -EROFS && getenv("INVOCATION_ID"))
        error_append(&daemon->error, "; under systemd, add its folder to ReadWritePaths= with "
                                     "`systemctl edit`");
    return status;
}

int main(int argc, char **argv) {
    static struct daemon daemon;
    log_init();
    if (config_parse(&daemon.config, argc, argv, &daemon.error) < 0) {
        const char *message = daemon.error.message;
        log_line(LOG_ERROR, "%s%s tarenad --help", message,
                 message[strlen(message) - 1] == '?' ? " See" : "; see");
        return EXIT_MISUSE;
    }
    if (daemon.config.action == ACTION_HELP)
        config_print_help();
    if (daemon.config.action == ACTION_VERSION)
        puts("tarenad " TARENA_RELEASE);
    if (daemon.config.action >= ACTION_HELP)
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    if (run(&daemon) == 0)
        return EXIT_SUCCESS;
    log_line(LOG_ERROR, "%s", daemon.error.message);
    return EXIT_FAILURE;
}
