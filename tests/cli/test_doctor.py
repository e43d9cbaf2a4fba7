"""Each check, both ways. tests/cluster has etcd, and the port of a running daemon."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from cli_driver import Cli
from doctor_support import apart, apply, assert_finds, examine, machine, settings

ALONE = Cli()
CPU, NODE, NIC = "devices/system/cpu", "devices/system/node", "bus/pci/devices/0000:3b:00.0"
CORE = max(os.sched_getaffinity(0))
LOW_MEMLOCK = ["prlimit", "--memlock=1048576"]
LOW_MEMLOCK += ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
REFUSING = Path(__file__).parents[1] / "system" / "without_call.py"
WITHOUT_IO_URING = [sys.executable, "-S", str(REFUSING), "io_uring_setup"]
HUGE = "mkdir -p huge && mount -t hugetlbfs none huge"


def pool(**counts):
    page_kib = re.search(r"Hugepagesize: +(\d+)", Path("/proc/meminfo").read_text())[1]
    if page_kib != "2048":
        pytest.skip("huge pages are not of 2 MiB")
    return {f"kernel/mm/hugepages/hugepages-2048kB/{key}_hugepages": n for key, n in counts.items()}


def in_cluster(nic, **more):
    Path("key").write_bytes(b"k" * 32)
    Path("key").chmod(0o600)
    more = {"address": "127.0.0.1", "host_name": "a", "cluster_key": "key"} | more
    # Every use is in a network namespace that has nothing else.
    return settings(etcd="http://127.0.0.1:1", nic=nic, **more)


def test_a_running_daemon_is_examined_and_a_silent_one_is_a_fault(service):
    cli = Cli(service.socket)
    checks = examine(cli)
    assert list(checks) == [
        "daemon",
        "arena",
        "huge-pages",
        "memlock",
        "io_uring",
        "numa",
        "cores",
        "spill",
        "port",
        "etcd",
    ]
    assert_finds(checks["daemon"], "ok", f"pid {service.pid}")
    assert_finds(checks["huge-pages"][-1:], "warning", "on tmpfs", "--destroy")
    assert str(Path(service.socket).with_name("spill")) in checks["spill"][0]["finding"]
    strict = cli.run("doctor", "--strict", status=1)
    assert re.search(r"^warning +huge-pages .*\n +fix: +\S", strict.stdout, re.MULTILINE)
    assert "0 faults and" in strict.stderr
    os.kill(service.pid, signal.SIGSTOP)
    assert_finds(examine(cli, "--timeout", 0.1)["daemon"], "fault", fix="fuser -k")


def test_the_file_is_read_by_the_daemons_own_rules(server):
    assert_finds(examine(ALONE, *settings(arnea="1G"))["settings"], "fault", "arena", "sudoedit")
    checks = examine(ALONE, *settings(socket=server.socket, HUGE_PAGES="Off"))
    assert_finds(checks["daemon"], "ok", f"pid {server.pid}")
    assert_finds(checks["huge-pages"], "skipped")
    assert_finds(checks["memlock"], "skipped", "only spilling")


@pytest.mark.native_only
def test_huge_pages():
    def check(free, script=HUGE, **values):
        wrapper = machine(pool(nr=100, free=free, resv=10), f"umount -a -t hugetlbfs\n{script}")
        return examine(ALONE, *settings(arena="64 MiB", **values), wrapper=wrapper)["huge-pages"]

    assert_finds(check(42), "ok", "enough pages of 2 MiB")
    assert_finds(check(41), "warning", "needs 32 pages of 2 MiB, and 31", "vm.nr_hugepages=101 ")
    assert_finds(check(41, huge_pages="on"), "fault", "needs 32")
    assert_finds(check(42, ""), "warning", "no hugetlbfs", "mount -t hugetlbfs")
    assert_finds(check(42, arena_dir="huge/new"), "ok")
    assert_finds(check(42, arena_dir="/dev/shm"), "warning", "not on hugetlbfs", "none /dev/shm")
    kept = f"{HUGE} && truncate -s 64M huge/tarena.arena"
    assert_finds(check(0, kept, arena_dir="huge"), "ok", "is kept")


@pytest.mark.native_only
def test_memlock_and_io_uring(service):
    small, large = (
        examine(ALONE, *settings(arena="1MiB", spill_dir="new"), wrapper=LOW_MEMLOCK),
        examine(ALONE, *settings(spill_dir="new"), wrapper=LOW_MEMLOCK),
    )
    no_spill = examine(ALONE, *settings(), wrapper=[*LOW_MEMLOCK, *WITHOUT_IO_URING])
    assert_finds(no_spill["memlock"], "skipped", "only spilling")
    assert_finds(no_spill["io_uring"], "skipped", "only spilling")
    assert_finds(small["memlock"], "ok")
    assert_finds(large["memlock"], "warning", "the limit is 1 MiB", "--memlock=unlimited")
    refused = examine(ALONE, *settings(spill_dir="new"), wrapper=WITHOUT_IO_URING)["io_uring"]
    assert_finds(refused, "warning", "refused")
    if "warning" in [finding["status"] for finding in small["io_uring"]]:
        pytest.skip("io_uring is refused here")
    assert_finds(small["io_uring"], "ok")
    assert_finds(refused, "warning", "seccomp", "io_uring_setup")

    cli = Cli(service.socket)
    for wrapper, check, words in (
        (LOW_MEMLOCK, "memlock", "limit is 1 MiB"),
        (WITHOUT_IO_URING, "io_uring", "seccomp"),
    ):
        service.stop()
        service.start(wrapper=wrapper)
        assert_finds(examine(cli)[check], "warning", words)
    if os.geteuid() == 0:
        service.restart()
        checks = examine(cli, wrapper=[*LOW_MEMLOCK, *WITHOUT_IO_URING])
        assert_finds(checks["memlock"], "ok")
        assert_finds(checks["io_uring"], "ok")


@pytest.mark.native_only
def test_core_isolation():
    sibling = CORE + 500

    def check(isolated, cores=CORE):
        files = {f"{CPU}/online": "0-999", f"{CPU}/isolated": isolated}
        files[f"{CPU}/cpu{CORE}/topology/thread_siblings_list"] = f"{CORE},{sibling}"
        return examine(ALONE, *settings(cores=cores), wrapper=machine(files))["cores"]

    assert_finds(check(f"{CORE},{sibling}"), "ok")
    assert_finds(check(""), "warning", f"cores {CORE},{sibling}", f"domain,{CORE},{sibling} ")
    assert_finds(check(f"{CORE},998-999"), "warning", f"core {sibling},", f"{sibling},998-999 ")
    assert_finds(check("998-999"), "warning", "not on the isolated 998-999", "cores = 999")
    apply(assert_finds(check(CORE, "none"), "warning", "not pinned"))
    assert Path("my settings").read_text() == f"cores = {CORE}\n"
    elsewhere = machine({f"{CPU}/online": "0-999", f"{CPU}/isolated": 999})
    apply(assert_finds(examine(ALONE, *settings(), wrapper=elsewhere)["cores"], "warning"))
    assert Path("my settings").read_text() == "cores = 999\n"


@pytest.mark.native_only
def test_numa():
    files = {f"{NODE}/online": "0,2", f"{NODE}/node0/cpulist": "900-903"}
    files |= {f"{NODE}/node2/cpulist": "0-899", f"{NIC}/numa_node": 0, f"{CPU}/online": "0-903"}
    two_nodes = machine(files)

    def check(arguments, wrapper=two_nodes):
        return examine(ALONE, *arguments, wrapper=wrapper)["numa"]

    assert_finds(check(settings(numa="none"), machine({f"{NODE}/online": 0})), "ok", "one node")
    far = settings(numa=0, cores=CORE)
    apply(assert_finds(check(far), "warning", "the arena is on node 0, and the poller on node 2"))
    assert_finds(check(far), "ok", "node 2 of 2")
    assert_finds(check(settings(cores="none")), "warning", "may move", "cores = 903")
    assert_finds(check(in_cluster("3b:00.0")), "warning", "the NIC is on node 0", "cores = 903")


def test_the_spill_folder():
    def check(script="", **values):
        return examine(ALONE, *settings(**values), wrapper=apart(script) if script else ())["spill"]

    assert_finds(check(), "skipped")
    Path("file").touch()
    assert_finds(check(spill_dir="file/below"), "fault", "file is not a folder")
    assert_finds(check(spill_dir="/dev/shm"), "warning", "in memory", "mount /dev/DRIVE /dev/shm")
    arguments = settings(spill_dir="new/folder", spill_size="1PiB")
    apply(assert_finds(examine(ALONE, *arguments)["spill"][:1], "fault", "needs 1 PiB"))
    assert "fault" not in [finding["status"] for finding in examine(ALONE, *arguments)["spill"]]
    assert not Path("new").exists()
    read_only = "mkdir ro && mount -t tmpfs -o ro none ro"
    assert_finds(check(read_only, spill_dir="ro"), "fault", "read-only", "remount,rw")


@pytest.mark.parametrize(
    "line", ["\ufeffSpill_Size=1PiB\r\n", "  spill size: 1 PiB # all", "--spill-size\t= '1P'\n"]
)
def test_a_fix_replaces_a_line_however_it_is_spelled(line):
    arguments, kept = settings(), "# spill-size = 1GiB"
    Path("my settings").write_text(f"{line}\nspill-dir = new\n{kept}")
    apply(assert_finds(examine(ALONE, *arguments)["spill"][:1], "fault", "needs 1 PiB"))
    *lines, added = Path("my settings").read_text().strip().splitlines()
    assert lines == ["spill-dir = new", kept]
    assert re.fullmatch(r"spill-size = \d+MiB", added)


@pytest.mark.native_only
def test_the_spill_drive():
    device = os.stat(".").st_dev
    block = f"dev/block/{os.major(device)}:{os.minor(device)}"

    def check(spins, wrapper=()):
        files = {f"{block}/queue/rotational": spins, f"{block}/device/model": "any"}
        return examine(
            ALONE, *settings(spill_dir="it's \x1b here"), wrapper=[*machine(files), *wrapper]
        )["spill"]

    Path().chmod(0o555)
    fix = assert_finds(
        check(0, ["setpriv", "--bounding-set=-dac_override"]), "fault", "cannot write"
    )
    assert fix == r"sudo install -d -m 700 -o 0 $'it\047s\040\033\040here'"
    Path().chmod(0o700)
    if "in memory" in check(0)[0]["finding"]:
        pytest.skip("the tests' folder is on tmpfs")
    assert_finds(check(0), "ok")
    assert_finds(check(1), "warning", "spinning")


@pytest.mark.native_only
def test_a_pci_port():
    def check(files, script=""):
        wrapper = machine({f"{NIC}/{name}": Path(link) for name, link in files.items()}, script)
        return examine(ALONE, *in_cluster("3B:00.0,rxq=1"), wrapper=wrapper)["port"]

    assert_finds(check({}), "fault", "no PCI device 0000:3b:00.0", "--status-dev")
    assert_finds(check({"driver": "../ice"}), "fault", "is ice", "--bind vfio-pci 0000:3b:00.0")
    assert_finds(check({"driver": "../mlx5_core"}), "ok")
    assert_finds(check({"driver": "../vfio-pci"}), "fault", "IOMMU", "iommu=pt")
    bound, devices = {"driver": "../vfio-pci", "iommu_group": "../17"}, "mount -t tmpfs none /dev"
    assert_finds(check(bound, devices), "fault", "cannot open", "chown 0 /dev/vfio/17")
    assert_finds(check(bound, f"{devices}; mkdir /dev/vfio; touch /dev/vfio/17"), "ok")


@pytest.mark.native_only
def test_the_other_ports():
    def check(nic, script="ip link set lo up mtu 1500", wrapper=(), **more):
        return examine(ALONE, *in_cluster(nic, **more), wrapper=[*apart(script), *wrapper])["port"]

    packet = "net_af_packet0,iface=lo"
    assert_finds(check(packet), "ok")
    assert_finds(check(packet + "x"), "fault", 'no interface "lox"')
    assert_finds(check(packet, "true"), "fault", "lo is down", "ip link set lo up")
    assert_finds(check(packet, mtu=9000), "fault", "is 1500", "ip link set lo mtu 9000")
    unprivileged = ["setpriv", "--bounding-set=-net_raw"]
    assert_finds(check(packet, wrapper=unprivileged), "fault", "capabilities", "sudo tarenad")
    assert_finds(check("lo"), "fault", "neither", f"nic = {packet}")
    assert_finds(check("kernel"), "ok", "7470 of 127.0.0.1 is free")
    assert_finds(check("kernel", address="10.9.8.7/24:99"), "fault", "10.9.8.7:99", "ip -brief")
    assert_finds(check(f"net_memif0,role=server,socket={Path.cwd()}/m"), "ok")
    assert_finds(check("net_memif0,role=server,socket=/absent/m"), "fault", fix="install -d")
