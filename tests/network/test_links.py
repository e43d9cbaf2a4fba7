"""DPDK ports without the transport, with the kernel's IP stack as the judge of their frames."""

import os
import random
import signal
import socket
import struct
from pathlib import Path

import pytest
from echo_process import Echo, RefusedError, kernel_socket
from testbed import UDP_PORT, memif_device, wait_until


def kernel_node(network, **options):
    node = network.add_node(**options)
    node.give_address_to_kernel()
    return node


def assert_echoes(node, ip, sizes):
    with kernel_socket(node) as udp:
        for size in sizes:
            payload = random.randbytes(size - 1)
            udp.sendto(b"?" + payload, (ip, UDP_PORT))
            assert udp.recvfrom(65536) == (b"!" + payload, (ip, UDP_PORT))


def assert_answers_ping(node, ip):
    node.namespace.configure("ipv4/ping_group_range", f"{os.getgid()} {os.getgid()}")
    with kernel_socket(node, protocol=socket.IPPROTO_ICMP) as ping:
        ping.sendto(struct.pack("!BBHHH", 8, 0, 0, 0, 7) + b"odd", (ip, 0))
        reply = ping.recv(100)
    assert (reply[0], reply[6:]) == (0, b"\0\7odd")


@pytest.mark.parametrize(("link", "mtu"), [("af_packet", 9000), ("af_xdp", 1500), ("af_xdp", 3498)])
def test_a_port_talks_with_the_kernel_and_comes_back_after_a_kill(network, link, mtu):
    node, peer = network.add_node(mtu=mtu), kernel_node(network, mtu=mtu)
    echo = Echo(node, link)
    assert echo.greeting == f"net_{link} {mtu} sleeps"
    # Enough to use every buffer of the pool.
    assert_echoes(peer, node.ip, [1, 2, 17, 18, 19, mtu - 28] + [1000] * 9000)
    assert_answers_ping(peer, node.ip)
    echo.kill()
    assert not list(Path("/run/dpdk").glob(f"*{echo.process.pid}"))

    node.namespace.ip("link set data0 address 02:00:00:00:77:77")
    echo = Echo(node, link)
    assert_echoes(peer, node.ip, [mtu - 28])
    echo.close()
    assert "xdp" not in node.namespace.run("ip", "link", "show", "data0")


@pytest.mark.skipif(not os.path.exists("/dev/net/tun"), reason="needs /dev/net/tun")
def test_a_port_that_offloads_checksums_gets_what_it_needs_for_them(network):
    """tap's driver does in software what a NIC does, and is set up as one is."""
    node = network.add_node()
    echo = Echo(node, "net_tap0,iface=tap0", ip="10.2.0.1")
    assert echo.greeting == "net_tap 1500 naps offloads"
    node.namespace.ip("link set tap0 address 02:00:00:00:77:77", "address add 10.2.0.2/24 dev tap0")
    assert_echoes(node, "10.2.0.1", [1, 2, 333, 1472])
    assert_answers_ping(node, "10.2.0.1")
    echo.close()


@pytest.mark.parametrize("link", ["af_packet", "af_xdp"])
def test_the_documented_capabilities_are_enough(network, link):
    node, peer = network.add_node(), kernel_node(network)
    capabilities = "-all,+net_raw,+net_admin,+ipc_lock" + ",+sys_admin" * (link == "af_xdp")
    echo = Echo(node, link, wrapper=["setpriv", f"--bounding-set={capabilities}"])
    assert_echoes(peer, node.ip, [1472])
    echo.close()
    assert "xdp" not in node.namespace.run("ip", "link", "show", "data0")


def test_the_first_datagrams_wait_for_arp_and_a_new_mac_is_followed(network):
    one, other = network.add_node(), network.add_node()
    first, second = Echo(one, "af_packet"), Echo(other, "af_packet")
    first.send(second.endpoint, 20)
    wait_until(lambda: first.echoes() == 20, "every echo")

    second.kill()
    other.namespace.ip("link set data0 address 02:00:00:00:77:77")
    second = Echo(other, "af_packet")
    first.await_echo(second.endpoint)

    one.namespace.ip("link set data0 down")
    first.await_explanation(second.endpoint, "the link of data0 is down")
    one.namespace.ip("link set data0 up")
    first.await_echo(second.endpoint)
    first.close()
    second.close()


def test_a_router_forwards_and_its_complaints_are_explained(network):
    near, far = network.add_node(mtu=9000), kernel_node(network, subnet=1)
    echo = Echo(near, "af_packet", routed=True)
    assert_echoes(far, near.ip, [1, 1472])
    echo.await_explanation(far.endpoint, f"{far.ip} reports that nothing listens on UDP port 7470")
    narrow = f"{near.gateway} reports that the way to {far.ip} has an MTU of 1500"
    echo.await_explanation(far.endpoint, narrow, size=8000)
    echo.await_explanation("10.0.9.1:7470", "cannot send to 10.0.9.1: Network is unreachable")
    echo.await_explanation("10.0.0.99:7470", "nothing answers ARP for 10.0.0.99")
    echo.close()


def test_a_frame_that_the_interface_refuses_holds_up_no_other(network):
    node, peer = network.add_node(mtu=9000), kernel_node(network, mtu=9000)
    network.switch.ip(f"link set {node.port} mtu 1500")
    echo, other = Echo(node, "af_packet"), Echo(peer, "kernel")
    echo.await_echo(other.endpoint)
    echo.send(other.endpoint, 3, size=8000)
    echo.await_echo(other.endpoint)
    echo.close()


def test_sending_into_a_full_queue_does_not_block(network):
    node, peer = network.add_node(), kernel_node(network)
    echo, other = Echo(node, "net_af_packet0,iface=data0,qdisc_bypass=0"), Echo(peer, "kernel")
    echo.await_echo(other.endpoint)
    trickle = ["root", "tbf", "rate", "8bit", "burst", "2kb", "limit", "100mb"]
    node.namespace.run("tc", "qdisc", "add", "dev", "data0", *trickle)
    echo.send(other.endpoint, 5000, size=1400)
    for _ in range(500):
        echo.echoes()
    node.namespace.run("tc", "qdisc", "del", "dev", "data0", "root")
    echo.await_echo(other.endpoint)
    echo.close()


@pytest.mark.parametrize("victim_serves", [True, False])
def test_memif_survives_the_death_of_either_side_under_load(network, folder, victim_serves):
    one, other = network.add_node(), network.add_node()
    survivor = Echo(one, memif_device(folder, serves=not victim_serves), mtu=9000)
    assert survivor.greeting == "net_memif 9000 naps"
    for _ in range(3):
        survivor.await_explanation(other.endpoint, "is not connected to a memif")
        victim = Echo(other, memif_device(folder, serves=victim_serves), mtu=9000)
        survivor.await_echo(victim.endpoint, size=8972)
        enough = survivor.echoes() + 2000
        survivor.send(victim.endpoint, 10_000_000, size=8972)
        wait_until(lambda: survivor.echoes() > enough, "a flood")  # noqa: B023
        if not victim_serves:
            Echo(other, memif_device(folder, serves=False)).kill()  # one that is never accepted
        victim.kill()

    victim = Echo(other, memif_device(folder, serves=victim_serves), mtu=9000)
    survivor.await_echo(victim.endpoint)
    victim.process.send_signal(signal.SIGSTOP)
    survivor.send(victim.endpoint, 5000)
    victim.process.send_signal(signal.SIGCONT)
    survivor.await_echo(victim.endpoint)
    victim.close()
    survivor.close()
    assert not list(folder.iterdir())


def test_an_address_in_use_is_refused(network, folder):
    node, kernel, dpdk = network.add_node(), kernel_node(network), network.add_node()
    with pytest.raises(
        RefusedError, match=f"{kernel.ip} is in use by the host with MAC {kernel.mac}"
    ):
        Echo(node, "af_packet", ip=kernel.ip)
    with pytest.raises(RefusedError, match="in use by this host's kernel, on data0"):
        Echo(kernel, "af_packet")
    with pytest.raises(RefusedError, match=f"no interface of this host has the address {node.ip}"):
        Echo(node, "kernel")

    owner = Echo(dpdk, "af_packet")
    with pytest.raises(RefusedError, match="in use by another tarenad on this host"):
        Echo(dpdk, "af_packet")
    server = Echo(node, memif_device(folder, serves=True))
    with pytest.raises(RefusedError, match="has a server already"):
        Echo(dpdk, memif_device(folder, serves=True))
    owner.close()
    server.close()


@pytest.mark.parametrize(
    ("nic", "options", "message"),
    [
        ("af_packet", {"mtu": 9000}, "data0 has an MTU of 1500 .* `ip link set data0 mtu 9000`"),
        ("net_af_packet0,iface=eth7", {}, "no network interface called 'eth7'"),
        ("data0", {}, "'data0' is not a device.*net_af_packet0,iface=data0"),
        ("ffff:ff:1f.7", {}, "no PCI device ffff:ff:1f.7"),
        ("net_imagined0", {}, "net_imagined0.*its driver's package"),
        ("net_memif0,socket=/no/folder/memif", {}, "DPDK: .*Invalid socket directory"),
        ("af_packet", {"eal": ["--imagined"]}, "--eal-arguments.*unrecognized option '--imagined'"),
        ("af_packet", {"wrapper": ["setpriv", "--bounding-set=-net_raw"]}, "needs CAP_NET_RAW"),
    ],
)
def test_a_port_that_cannot_open_says_why(network, nic, options, message):
    with pytest.raises(RefusedError, match=message):
        Echo(network.add_node(), nic, **options)
