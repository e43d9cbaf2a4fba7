#include "dataplane/net/links/dpdk/ethdev.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "dataplane/net/links/dpdk/memif.h"
#include "dataplane/net/links/dpdk/sockets.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define IGNORING_LEAKS(statement) (__lsan_disable(), (statement), __lsan_enable())
#else
#define IGNORING_LEAKS(statement) (statement)
#endif

#define RING_SLOTS 2048
#define CACHED_MBUFS 256
#define SPARE_MBUFS 1023             /* in the cache, in our queue, and lent to the transport */
#define MEMIF_BURST_BYTES (36 * KIB) /* the driver copies frames, which are then still in L1 */
#define XDP_CHUNK_BYTES 4096
#define XDP_MBUFS 8192 /* its four rings can each be full */

#define TX_CHECKSUMS (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM)
#define RX_CHECKSUMS (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM)

static int failure(const struct ethdev *ethdev, const char *action, int status,
                   struct error *error) {
    int code = status < -1 ? -status : EIO;
    return error_set(error, code, "cannot %s %s: %s", action, ethdev->device.name,
                     rte_strerror(code));
}

/* The driver registers the pool with the kernel as one run of equal chunks. An ordinary pool has
 * gaps at the ends of pages, so its last mbufs would lie outside. */
static struct rte_mempool *create_xdp_pool(int node) {
    unsigned flags = RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG;
    unsigned overhead_bytes =
        rte_mempool_calc_obj_size(RTE_CACHE_LINE_SIZE, flags, NULL) - RTE_CACHE_LINE_SIZE;
    const struct rte_memzone *zone = rte_memzone_reserve_aligned(
        "chunks", (size_t)XDP_MBUFS * XDP_CHUNK_BYTES, node, 0, XDP_CHUNK_BYTES);
    struct rte_mempool *pool = rte_mempool_create_empty(
        "frames", XDP_MBUFS, XDP_CHUNK_BYTES - overhead_bytes, CACHED_MBUFS,
        sizeof(struct rte_pktmbuf_pool_private), node, flags);
    if (!zone || !pool)
        return NULL;
    rte_pktmbuf_pool_init(pool, NULL);
    if (rte_mempool_populate_iova(pool, zone->addr, RTE_BAD_IOVA, zone->len, NULL, NULL) < 0)
        return NULL;
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}

static struct rte_mempool *create_pool(const struct device *device, uint32_t ring_slots, int node) {
    if (device->kind == DEVICE_AF_XDP)
        return create_xdp_pool(node);
    /* These two copy every frame, and so keep no mbufs. */
    if (device->kind == DEVICE_AF_PACKET || device->kind == DEVICE_MEMIF)
        ring_slots = 0;
    return rte_pktmbuf_pool_create("frames", ring_slots + SPARE_MBUFS, CACHED_MBUFS, 0,
                                   RTE_PKTMBUF_HEADROOM + device->frame_bytes, node);
}

static int configure(struct ethdev *ethdev, const struct rte_eth_dev_info *info, bool interrupts,
                     struct error *error) {
    const struct device *device = &ethdev->device;
    struct rte_eth_conf settings = {.intr_conf.rxq = interrupts};
    /* The others would refuse a large MTU, though they carry it. */
    if (device->kind == DEVICE_PCI || device->kind == DEVICE_OTHER_VIRTUAL) {
        uint32_t most = RTE_MIN(info->max_mtu, info->max_rx_pktlen - ETHERNET_HEADER_BYTES);
        if (device->mtu > most)
            return error_set(error, EMSGSIZE, "%s cannot carry an MTU of %u; lower --mtu to %u",
                             device->name, device->mtu, most);
        settings.rxmode.mtu = device->mtu;
    }
    settings.rxmode.offloads = info->rx_offload_capa & RX_CHECKSUMS;
    if ((info->tx_offload_capa & TX_CHECKSUMS) == TX_CHECKSUMS) {
        settings.txmode.offloads = TX_CHECKSUMS;
        ethdev->checksum_flags =
            RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
    }
    uint16_t rx_slots = RING_SLOTS, tx_slots = RING_SLOTS;
    int status = rte_eth_dev_configure(ethdev->id, 1, 1, &settings);
    if (status == 0)
        status = rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->id, &rx_slots, &tx_slots);
    if (status < 0)
        return failure(ethdev, "configure", status, error);

    /* A virtual device has no node, and then its pool is on the poller's. */
    int node = rte_eth_dev_socket_id(ethdev->id);
    if (!ethdev->pool)
        ethdev->pool = create_pool(device, rx_slots + tx_slots, node);
    if (!ethdev->pool)
        return failure(ethdev, "allocate packet buffers for", -rte_errno, error);
    /* af_xdp never frees its record of the pool. */
    IGNORING_LEAKS(status =
                       rte_eth_rx_queue_setup(ethdev->id, 0, rx_slots, node, NULL, ethdev->pool));
    if (status == 0)
        status = rte_eth_tx_queue_setup(ethdev->id, 0, tx_slots, node, NULL);
    return status < 0 ? failure(ethdev, "set up the queues of", status, error) : 0;
}

/* While an interrupt is masked, these may report packets only several at a time. */
static bool holds_packets_back(const char *driver) {
    return strstr(driver, "i40e") || strstr(driver, "iavf") || strstr(driver, "net_ice");
}

static int start(struct ethdev *ethdev, const struct rte_eth_dev_info *info, bool interrupts,
                 struct error *error) {
    int status = configure(ethdev, info, interrupts, error);
    if (status < 0)
        return status;
    if (ethdev->device.kind == DEVICE_MEMIF)
        return memif_start(ethdev->id, &ethdev->device, error);
    status = rte_eth_dev_start(ethdev->id);
    if (status < 0)
        return failure(ethdev, "start", status, error);
    int fd = interrupts ? rte_eth_dev_rx_intr_ctl_q_get_fd(ethdev->id, 0) : -1;
    if (fd >= 0 && rte_eth_dev_rx_intr_disable(ethdev->id, 0) == 0 &&
        fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        ethdev->interrupt_fd = fd;
    return 0;
}

int ethdev_open(struct ethdev *ethdev, struct error *error) {
    const struct device *device = &ethdev->device;
    ethdev->socket_fd = ethdev->interrupt_fd = -1;
    /* Some NICs give their ports other names than their own. */
    if (rte_eth_dev_get_port_by_name(device->name, &ethdev->id) < 0)
        ethdev->id = device->kind == DEVICE_PCI ? rte_eth_find_next(0) : RTE_MAX_ETHPORTS;
    struct rte_eth_dev_info info;
    struct rte_ether_addr mac;
    if (ethdev->id == RTE_MAX_ETHPORTS || rte_eth_dev_info_get(ethdev->id, &info) < 0 ||
        rte_eth_macaddr_get(ethdev->id, &mac) < 0)
        return error_set(error, ENODEV, "DPDK made no port of %s", device->name);
    memcpy(&ethdev->mac, &mac, sizeof ethdev->mac);
    ethdev->driver = info.driver_name;

    /* Only trying tells whether a NIC has receive interrupts. */
    bool interrupts = device->kind == DEVICE_PCI && !holds_packets_back(info.driver_name);
    int status = start(ethdev, &info, interrupts, error);
    if (status < 0 && interrupts)
        status = start(ethdev, &info, false, error);
    if (status < 0 || !device_is_on_interface(device))
        return status;

    ethdev->socket_fd = socket_of_family(device->kind == DEVICE_AF_XDP ? AF_XDP : AF_PACKET);
    if (ethdev->socket_fd < 0)
        status = error_set(error, ENOENT, "cannot find the socket of %s in /proc", device->name);
    else if (device->kind == DEVICE_AF_PACKET)
        status = backlog_open(&ethdev->backlog, ethdev->socket_fd, device, error);
    if (status < 0) {
        ethdev_close(ethdev);
        return status;
    }
    /* With its ring full, af_packet waits until the socket is writable, and af_xdp spins. */
    ethdev->may_block = !socket_unblock_sending(ethdev->socket_fd);
    return 0;
}

void ethdev_close(struct ethdev *ethdev) {
    if (ethdev->device.kind == DEVICE_MEMIF) {
        memif_abandon();
        return;
    }
    backlog_close(&ethdev->backlog);
    rte_eth_dev_stop(ethdev->id);
    rte_eth_dev_close(ethdev->id);
}

bool ethdev_has_carrier(const struct ethdev *ethdev) {
    if (ethdev->device.kind == DEVICE_MEMIF) {
        bool connected = memif_enter();
        if (connected)
            memif_leave();
        return connected;
    }
    struct interface interface;
    struct error ignored;
    if (device_is_on_interface(&ethdev->device))
        return interface_named(ethdev->device.interface.name, &interface, &ignored) == 0 &&
               interface.has_carrier;
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(ethdev->id, &link) < 0 || link.link_status;
}

uint16_t ethdev_receive(struct ethdev *ethdev, struct rte_mbuf **mbufs, uint16_t most) {
    if (ethdev->device.kind != DEVICE_MEMIF)
        return rte_eth_rx_burst(ethdev->id, 0, mbufs, most);
    if (!memif_enter())
        return 0;
    most = MIN(most, MEMIF_BURST_BYTES / ethdev->device.mtu);
    uint16_t count = rte_eth_rx_burst(ethdev->id, 0, mbufs, most);
    memif_leave();
    return count;
}

uint16_t ethdev_transmit(struct ethdev *ethdev, struct rte_mbuf **mbufs, uint16_t count) {
    struct pollfd room = {.fd = ethdev->socket_fd, .events = POLLOUT};
    if (ethdev->may_block && poll(&room, 1, 0) != 1)
        return 0;
    if (ethdev->device.kind != DEVICE_MEMIF)
        return rte_eth_tx_burst(ethdev->id, 0, mbufs, count);
    if (!memif_enter()) {
        rte_pktmbuf_free_bulk(mbufs, count);
        return count;
    }
    count = rte_eth_tx_burst(ethdev->id, 0, mbufs, count);
    memif_leave();
    return count;
}
