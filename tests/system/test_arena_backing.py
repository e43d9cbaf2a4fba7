"""Where the arena's pages come from: hugetlbfs or tmpfs, and which NUMA node."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from system_support import GIB, MIB, WEIGHT, meminfo

ARENA_BYTES = 16 * MIB


@pytest.fixture
def huge_page_bytes():
    page_bytes = meminfo("Hugepagesize")
    free_pages = meminfo("HugePages_Free") - meminfo("HugePages_Rsvd")
    if page_bytes > ARENA_BYTES or free_pages * page_bytes < 2 * ARENA_BYTES:
        pytest.skip("needs 32 MiB of free huge pages (sysctl vm.nr_hugepages)")
    return page_bytes


@pytest.fixture
def hugetlbfs(mounts, folder, huge_page_bytes):
    (folder / "huge").mkdir()
    mounts.run("mount", "-t", "hugetlbfs", "none", folder / "huge")
    return folder / "huge"


def assert_backing(daemon, backing, page_bytes=None):
    """Asks the daemon, and also the kernel about a client's mapping."""
    page_bytes = page_bytes or os.sysconf("SC_PAGE_SIZE")
    with daemon.connect() as client:
        arena = client.stats()["arena"]
        assert (arena["backing"], arena["page_bytes"]) == (backing, page_bytes)
        client.put("w", WEIGHT)
        assert np.array_equal(client.view("w"), WEIGHT)
        client.delete("w")
    smaps = Path(f"/proc/{daemon.pid}/smaps").read_text()
    page_kib = re.search(r"tarena\.arena.*?KernelPageSize: +(\d+)", smaps, re.S)[1]
    assert int(page_kib) * 1024 == page_bytes


@pytest.mark.parametrize("given", [False, True], ids=["found", "given"])
def test_a_named_arena_on_hugetlbfs(tarenad, mounts, hugetlbfs, huge_page_bytes, given):
    flags = ["--arena-dir", hugetlbfs] if given else []
    daemon = tarenad(*flags, "--arena", ARENA_BYTES - 4096, mounts=mounts)
    assert_backing(daemon, "hugetlbfs", huge_page_bytes)
    assert daemon.warnings() == []
    assert mounts.files(hugetlbfs)[-1].stat().st_blocks * 512 == ARENA_BYTES
    daemon.stop()
    assert mounts.files(hugetlbfs) == mounts.files("/dev/shm") == []


def test_an_ephemeral_arena_needs_no_mount(tarenad, mounts, huge_page_bytes):
    daemon = tarenad("--ephemeral", "--huge-pages", "on", mounts=mounts)
    assert_backing(daemon, "hugetlbfs", huge_page_bytes)
    assert mounts.files("/dev/shm") == []


def test_huge_pages_off(tarenad, mounts, hugetlbfs):
    daemon = tarenad("--huge-pages", "off", mounts=mounts)
    assert_backing(daemon, "tmpfs")
    assert daemon.warnings() == mounts.files(hugetlbfs) == []


def test_daemons_with_sockets_of_their_own_get_arenas_of_their_own(tarenad, mounts, folder):
    daemons = [tarenad(socket=folder / name, mounts=mounts) for name in "ab"]
    with daemons[0].connect() as first, daemons[1].connect() as second:
        first.put("w", 1)
        second.put("w", 2)
        assert (first.get("w"), second.get("w")) == (1, 2)


def test_without_a_mount_it_falls_back_and_its_advice_works(tarenad, mounts, huge_page_bytes):
    daemon = tarenad(mounts=mounts)
    assert_backing(daemon, "tmpfs")
    (warning,) = daemon.warnings()
    assert "the arena is on tmpfs" in warning
    daemon.stop()
    assert mounts.files("/dev/shm") == []

    mounts.run("mount", "-t", "tmpfs", "none", "/mnt")  # so that its mkdir stays in the namespace
    mounts.run("sh", "-c", re.search("run `(mkdir -p /mnt/.*?)`", warning)[1])
    assert_backing(tarenad(mounts=mounts), "hugetlbfs", huge_page_bytes)


def test_without_enough_pages_it_falls_back_and_says_how_many(tarenad, mounts, hugetlbfs, folder):
    # The host's pool stays as it is: the mount has a limit, and the figures are made up to match.
    mounts.run("umount", hugetlbfs)
    mounts.run("mount", "-t", "hugetlbfs", "-o", "size=0", "none", hugetlbfs)
    figures = Path("/proc/meminfo").read_text()
    for key, pages in {"Total": 100, "Free": 3, "Rsvd": 3}.items():
        figures = re.sub(rf"HugePages_{key}:.*", f"HugePages_{key}: {pages}", figures)
    (folder / "meminfo").write_text(figures)
    mounts.run("mount", "--bind", folder / "meminfo", "/proc/meminfo")

    daemon = tarenad(mounts=mounts)
    assert_backing(daemon, "tmpfs")
    (warning,) = daemon.warnings()
    pages = ARENA_BYTES // meminfo("Hugepagesize")
    assert f"{pages} huge pages are needed and 0 are free" in warning
    assert f"run `sysctl vm.nr_hugepages={100 + pages}`" in warning
    assert mounts.files(hugetlbfs) == []


@pytest.mark.parametrize(("first", "other"), [("on", "off"), ("off", "on")])
def test_the_next_daemon_clears_away_a_killed_ones_arena(tarenad, mounts, hugetlbfs, first, other):
    tarenad("--huge-pages", first, mounts=mounts).stop(signal.SIGKILL)
    assert mounts.files(hugetlbfs) + mounts.files("/dev/shm") != []
    tarenad("--huge-pages", other, mounts=mounts).expect_failure("leave out --huge-pages")
    daemon = tarenad("--huge-pages", first, mounts=mounts)
    assert daemon.serving, daemon.log()
    daemon.stop()
    assert mounts.files(hugetlbfs) == mounts.files("/dev/shm") == []


@pytest.mark.parametrize("first", ["on", "off"])
def test_a_surviving_arena_is_found_on_either_kind_of_memory(tarenad, mounts, hugetlbfs, first):
    daemon = tarenad("--huge-pages", first, mounts=mounts)
    with daemon.connect() as client:
        client.put("w", WEIGHT)
    daemon.stop(signal.SIGKILL)
    daemon = tarenad(mounts=mounts)
    with daemon.connect() as client:
        assert client.stats()["arena"]["backing"] == {"on": "hugetlbfs", "off": "tmpfs"}[first]
        assert np.array_equal(client.view("w"), WEIGHT)
    daemon.stop()
    tarenad("--destroy", mounts=mounts).expect_success()
    assert mounts.files(hugetlbfs) == mounts.files("/dev/shm") == []


def test_huge_pages_on_without_a_mount(tarenad, mounts, folder):
    tarenad("--huge-pages", "on", mounts=mounts).expect_failure("mount -t hugetlbfs")
    assert list(folder.iterdir()) == mounts.files("/dev/shm") == []


def test_huge_pages_on_without_enough_pages(tarenad, folder):
    daemon = tarenad("--ephemeral", "--huge-pages", "on", "--arena", 2 * meminfo("MemTotal"))
    daemon.expect_failure("huge pages are needed", "sysctl vm.nr_hugepages=")
    assert list(folder.iterdir()) == []


def test_an_arena_dir_against_huge_pages(tarenad, mounts, hugetlbfs):
    for place, wish, kind in [(hugetlbfs, "off", "hugetlbfs"), ("/dev/shm", "on", "tmpfs")]:
        daemon = tarenad("--arena-dir", place, "--huge-pages", wish, mounts=mounts)
        daemon.expect_failure(f"is on {kind}, against --huge-pages")
        assert mounts.files(place) == []


def test_an_arena_dir_on_another_file_system(tarenad, mounts):
    mounts.run("mount", "-t", "ramfs", "none", "/mnt")
    tarenad("--arena-dir", "/mnt/a", mounts=mounts).expect_failure("neither hugetlbfs nor tmpfs")
    assert mounts.files("/mnt") == mounts.files("/dev/shm") == []


def test_a_tmpfs_that_is_too_small_fails_at_start_up(tarenad, mounts):
    mounts.run("mount", "-o", "remount,size=4M", "/dev/shm")
    tarenad(mounts=mounts).expect_failure("cannot allocate 16 MiB on /dev/shm", "No space left")
    assert mounts.files("/dev/shm") == []


@pytest.mark.parametrize("named", [False, True], ids=["ephemeral", "named"])
def test_an_arena_larger_than_memory(tarenad, folder, shm_folder, named):
    flags = ["--arena-dir", shm_folder] if named else ["--ephemeral"]
    daemon = tarenad(*flags, "--arena", meminfo("MemTotal") + GIB)
    daemon.expect_failure("does not fit in", "available memory", "lower --arena")
    assert [*folder.iterdir(), *shm_folder.iterdir()] == []


@pytest.fixture
def numa_nodes(tarenad, folder):
    if not tarenad("--ephemeral", "--numa", "interleave", socket=folder / "probe").serving:
        pytest.skip("needs NUMA policies, which this kernel lacks or a seccomp filter blocks")
    allowed = re.search(r"Mems_allowed_list:\s*(\S+)", Path("/proc/self/status").read_text())[1]
    return [int(node) for node in re.findall(r"\d+", allowed)]


@pytest.mark.parametrize("huge_pages", ["auto", "off"])
def test_numa_puts_every_page_on_the_node(tarenad, numa_nodes, huge_pages):
    node = numa_nodes[-1]
    daemon = tarenad("--ephemeral", "--numa", node, "--huge-pages", huge_pages)
    arena = daemon.stats()["arena"]
    assert arena["numa"] == f"node {node}"
    line = re.search(r".*tarena\.arena.*", Path(f"/proc/{daemon.pid}/numa_maps").read_text())[0]
    assert re.findall(r" N\d+=\d+", line) == [f" N{node}={ARENA_BYTES // arena['page_bytes']}"]


@pytest.mark.usefixtures("numa_nodes")
@pytest.mark.parametrize(
    ("choice", "shown"),
    [("auto", r"node \d+ preferred"), ("none", "none"), ("interleave", "interleaved")],
)
def test_the_other_numa_choices(tarenad, choice, shown):
    assert re.fullmatch(shown, tarenad("--ephemeral", "--numa", choice).stats()["arena"]["numa"])


@pytest.mark.usefixtures("numa_nodes")
@pytest.mark.parametrize("node", [1000, 2_000_000_000])
def test_a_numa_node_that_does_not_exist(tarenad, node):
    tarenad("--ephemeral", "--numa", node).expect_failure(f"NUMA node {node}", "the last node is")
