#include "dataplane/main/cluster_config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#if TARENA_CLUSTER
#include <sodium.h>
#endif

#include "shm/base/clock.h"
#include "shm/base/number.h"
#include "shm/base/size.h"

#define DEFAULT_PORT 7470
#define DEFAULT_PREFIX_BITS 24
#define DEFAULT_TIMEOUT_NS (5 * NS_PER_S)
#define MOST_KEY_FILE_BYTES 4096
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

#define TEXT_SETTING(function, field)                                                    \
    static int function(struct config *config, const char *value, struct error *error) { \
        config->field = value;                                                           \
        return *value ? 0 : error_set(error, EINVAL, "the value is empty");              \
    }

TEXT_SETTING(set_etcd, fleet.cluster.endpoints)
TEXT_SETTING(set_etcd_ca, fleet.cluster.ca_file)
TEXT_SETTING(set_etcd_cert, fleet.cluster.certificate_file)
TEXT_SETTING(set_etcd_key, fleet.cluster.key_file)
TEXT_SETTING(set_etcd_user, fleet.cluster.user)
TEXT_SETTING(set_etcd_password_file, fleet.cluster.password_file)
TEXT_SETTING(set_cluster_key, key_file)
TEXT_SETTING(set_eal_arguments, fleet.link.eal_arguments)

static int set_nic(struct config *config, const char *value, struct error *error) {
    config->fleet.link.nic = strcasecmp(value, "kernel") == 0 ? "kernel" : value;
    struct suggestion suggestion = {.typed = value};
    suggestion_consider(&suggestion, "kernel", "kernel");
    if (suggestion.best && suggestion.distance > 0)
        return refuse_word(value, "kernel or a DPDK port", WORDS("kernel"), error);
    return *value ? 0 : error_set(error, EINVAL, "the value is empty");
}

static int check_name(const char *name, struct error *error) {
    size_t size = strlen(name);
    if (size > 0 && size <= NET_NAME_BYTES && strspn(name, NAME_LETTERS) == size)
        return 0;
    return error_set(error, EINVAL, "\"%s\" is not 1 to %d letters, digits, '.', '_' or '-'", name,
                     NET_NAME_BYTES);
}

static int set_cluster(struct config *config, const char *value, struct error *error) {
    config->fleet.cluster.name = value;
    return check_name(value, error);
}

static int set_host_name(struct config *config, const char *value, struct error *error) {
    config->fleet.cluster.host = value;
    return check_name(value, error);
}

/* One that a host can have. */
static bool take_ip(const char **at, uint32_t *ip) {
    char text[INET_ADDRSTRLEN] = "";
    size_t size = strspn(*at, "0123456789.");
    memcpy(text, *at, size < sizeof text ? size : 0);
    *at += size;
    struct in_addr address;
    if (inet_pton(AF_INET, text, &address) != 1)
        return false;
    *ip = ntohl(address.s_addr);
    return *ip >> 24 != 0 && *ip >> 28 < 0xe;
}

static bool take_suffix(const char **at, char mark, long most, long *number) {
    if (**at != mark)
        return true;
    ++*at;
    return take_number(at, most, number) && *number > 0;
}

static int set_address(struct config *config, const char *value, struct error *error) {
    struct link_options *link = &config->fleet.link;
    const char *at = value;
    long prefix_bits = DEFAULT_PREFIX_BITS;
    long port = DEFAULT_PORT;
    if (!take_ip(&at, &link->local.ip) || !take_suffix(&at, '/', 32, &prefix_bits) ||
        !take_suffix(&at, ':', UINT16_MAX, &port) || *at != '\0')
        return error_set(error, EINVAL,
                         "\"%s\" is not this host's IPv4 address, such as 10.0.0.1, 10.0.0.1/24 or "
                         "10.0.0.1/24:7470",
                         value);
    link->prefix_bits = (uint32_t)prefix_bits;
    link->local.port = (uint16_t)port;
    return 0;
}

static int set_gateway(struct config *config, const char *value, struct error *error) {
    const char *at = value;
    if (!take_ip(&at, &config->fleet.link.gateway) || *at != '\0')
        return error_set(error, EINVAL, "\"%s\" is not a router's IPv4 address", value);
    return 0;
}

static int set_mtu(struct config *config, const char *value, struct error *error) {
    long mtu;
    if (!is_number(value, LINK_MOST_MTU, &mtu) || mtu < LINK_LEAST_MTU)
        return error_set(error, EINVAL, "\"%s\" is not a number from %d to %d", value,
                         LINK_LEAST_MTU, LINK_MOST_MTU);
    config->fleet.link.mtu = (uint32_t)mtu;
    return 0;
}

static int parse_timeout(const char *value, int64_t *timeout_ns, struct error *error) {
    char *end;
    double seconds = strtod(value, &end);
    end += strspn(end, " ");
    if (!(seconds >= 0.1 && seconds <= 3600) || (*end != '\0' && strcasecmp(end, "s") != 0))
        return error_set(error, EINVAL, "\"%s\" is not 0.1 to 3600 seconds", value);
    *timeout_ns = (int64_t)(seconds * NS_PER_S);
    return 0;
}

static int set_peer_timeout(struct config *config, const char *value, struct error *error) {
    return parse_timeout(value, &config->fleet.net.timeout_ns, error);
}

static int set_etcd_timeout(struct config *config, const char *value, struct error *error) {
    return parse_timeout(value, &config->fleet.cluster.timeout_ns, error);
}

static int set_copies(struct config *config, const char *value, struct error *error) {
    return parse_size(value, &config->fleet.copies_bytes, error);
}

const struct setting cluster_settings[] = {
    {"etcd", "URLS", set_etcd, "join a cluster through these, between commas"},
    {"cluster", "NAME", set_cluster, "default: tarena"},
    {"host-name", "NAME", set_host_name, "in the cluster; default: the machine's"},
    {"cluster-key", "FILE", set_cluster_key, "a secret of 32 bytes or more that all hosts have"},
    {"nic", "DEVICE", set_nic, "a DPDK port, such as 0000:3b:00.0, or kernel for a UDP socket"},
    {"address", "IP[/BITS][:PORT]", set_address, "of this host; default /24:7470"},
    {"gateway", "IP", set_gateway, "a DPDK port's router to other subnets"},
    {"mtu", "N", set_mtu, "1280 to 9000; default: the interface's, or 1500"},
    {"eal-arguments", "TEXT", set_eal_arguments, "more arguments for DPDK"},
    {"peer-timeout", "SECONDS", set_peer_timeout, "a host is dead after this silence; default 5"},
    {"copies", "SIZE", set_copies, "room for copies of remote bytes; default half the arena"},
    {"etcd-timeout", "SECONDS", set_etcd_timeout, "of a transaction and of the lease; default 5"},
    {"etcd-ca", "FILE", set_etcd_ca, "the authority of etcd's certificate"},
    {"etcd-cert", "FILE", set_etcd_cert, "a client certificate"},
    {"etcd-key", "FILE", set_etcd_key, "its private key"},
    {"etcd-user", "NAME", set_etcd_user, "log in to etcd"},
    {"etcd-password-file", "FILE", set_etcd_password_file, "with this password"},
    {NULL, NULL, NULL, NULL},
};

void cluster_config_init(struct config *config) {
    config->fleet = (struct fleet_options){
        .net.timeout_ns = DEFAULT_TIMEOUT_NS,
        .cluster = {.name = "tarena", .timeout_ns = DEFAULT_TIMEOUT_NS},
        .copies_bytes = UINT64_MAX,
    };
}

static int take_machine_name(struct config *config, struct error *error) {
    gethostname(config->machine_name, sizeof config->machine_name - 1);
    config->fleet.cluster.host = config->machine_name;
    int status = check_name(config->machine_name, error);
    if (status < 0)
        error_prefix(error, "give a --host-name, since the machine's name ");
    return status;
}

int cluster_config_check(struct config *config, struct error *error) {
    struct fleet_options *fleet = &config->fleet;
    for (const struct setting *setting = cluster_settings; setting->name; setting++)
        if (!config->cluster_option && setting_given(config, setting))
            config->cluster_option = setting->name;
    if (!config->cluster_option || config->action != ACTION_SERVE)
        return 0;
    if (!TARENA_CLUSTER)
        return error_set(error, ENOTSUP,
                         "--%s: this tarenad was built for one host; install the -dev packages of "
                         "DPDK, libsodium and libcurl, and build it again",
                         config->cluster_option);
    if (!fleet->cluster.endpoints)
        return error_set(error, EINVAL, "--%s needs --etcd", config->cluster_option);
    const char *missing = !config->key_file         ? "cluster-key"
                          : !fleet->link.nic        ? "nic"
                          : !fleet->link.local.port ? "address"
                                                    : NULL;
    if (missing)
        return error_set(error, EINVAL, "--etcd needs --%s", missing);
    int status = fleet->cluster.host ? 0 : take_machine_name(config, error);
    fleet->net.name = fleet->cluster.host;
    fleet->net.cluster = fleet->cluster.name;
    fleet->link.core = fleet->cluster.avoid_core = config->core_count > 0 ? config->cores[0] : -1;
    return status;
}

static int read_key_file(const char *path, unsigned char *secret, size_t *size,
                         struct error *error) {
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t read_bytes = fd < 0 || fstat(fd, &info) < 0 ? -1 : read(fd, secret, *size);
    int status =
        read_bytes < 0 ? error_from_errno(error, "cannot read the cluster key %s", path) : 0;
    if (fd >= 0)
        close(fd);
    if (read_bytes < 0)
        return status;
    if (info.st_mode & S_IRWXO)
        return error_set(error, EACCES,
                         "the cluster key %s is open to all users; run chmod o= on it", path);
    *size = (size_t)read_bytes;
    return 0;
}

int cluster_config_load_key(struct config *config, struct error *error) {
    unsigned char secret[MOST_KEY_FILE_BYTES + 1];
    size_t size = sizeof secret;
    int status = read_key_file(config->key_file, secret, &size, error);
    if (status < 0)
        return status;
    if (size < NET_KEY_BYTES || size > MOST_KEY_FILE_BYTES)
        return error_set(error, EINVAL,
                         "the cluster key %s is not %d to %d bytes; make one with "
                         "`head -c 32 /dev/urandom | base64`",
                         config->key_file, NET_KEY_BYTES, MOST_KEY_FILE_BYTES);
    /* An editor may add a line end on one host and not on another. */
    while (size > NET_KEY_BYTES && isspace(secret[size - 1]))
        size--;
#if TARENA_CLUSTER
    if (sodium_init() < 0)
        return error_set(error, EIO, "libsodium cannot start");
    crypto_generichash(config->fleet.net.key, NET_KEY_BYTES, secret, size, NULL, 0);
#endif
    explicit_bzero(secret, sizeof secret);
    return 0;
}

int cluster_config_check_files(const struct config *config, struct error *error) {
    const struct cluster_options *etcd = &config->fleet.cluster;
    const char *const paths[] = {etcd->ca_file, etcd->certificate_file, etcd->key_file,
                                 etcd->password_file};
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
        if (paths[i] && access(paths[i], R_OK) < 0)
            return error_from_errno(error, "cannot read %s", paths[i]);
    return 0;
}
