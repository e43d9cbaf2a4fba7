"""The files that outlive a daemon: compacted, destroyed, or refused untouched."""

import shutil
import signal

import numpy as np
import pytest
from spill_support import (
    JOURNAL,
    PINS,
    SPILL_FILE,
    assert_noise,
    contents,
    either_signal,
    evict_all,
    publish_every_kind,
    put_noise,
    spill,
    tier,
)
from system_support import KIB, MIB, wait_until

FORMAT_OFFSET = 8


def test_the_journal_follows_the_live_catalog_and_not_its_history(store):
    client = store.start()
    publish_every_kind(client)
    client.persist("policy")
    evict_all(client)
    tensors = {f"layers.{index}.weight": np.int32(index) for index in range(200)}
    history_bytes = largest_bytes = 0
    for step in range(200):
        before = client.stats()["journal"]["size_bytes"]
        with client.write("w", step=step) as writer:
            writer.put_many(tensors)
        history_bytes += max(client.stats()["journal"]["size_bytes"] - before, 0)
        largest_bytes = max(largest_bytes, (store.state_dir / JOURNAL).stat().st_size)
    assert client.stats()["journal"]["compactions"] > 5
    assert largest_bytes <= MIB < history_bytes / 3
    expected = contents(client)
    assert contents(store.restart()) == expected
    assert sorted(path.name for path in store.state_dir.iterdir()) == [JOURNAL, PINS]


def test_the_journal_shrinks_with_the_catalog(store):
    client = store.start()
    put_noise(client, [0])
    with client.write("w") as writer:
        writer.put_many({str(index): np.int8(1) for index in range(20_000)})
    assert client.stats()["journal"]["size_bytes"] > MIB
    client.delete("w")
    wait_until(lambda: (store.state_dir / JOURNAL).stat().st_size < 512 * KIB, client.stats)
    assert_noise(store.restart(), [0])


def test_going_to_disk_and_back_does_not_grow_the_journal_for_ever(store):
    client = store.start()
    with client.write("w") as writer:
        writer.put_many({str(index): np.int32(index) for index in range(1000)})
    for _ in range(20):
        evict_all(client)
        client.read("w").prefetch()
    assert client.stats()["journal"]["size_bytes"] < MIB
    assert store.restart().get_many("w", map(str, range(1000))) == list(range(1000))


@pytest.fixture
def stopped_store(store):
    """Set 0 is persisted, set 1 is on disk, and set 2 is in the arena. The daemon was killed."""
    store.arena_bytes = 4 * MIB
    store.stripe(2)
    client = store.start()
    put_noise(client, [0], persist=True)
    put_noise(client, [1])
    evict_all(client)
    put_noise(client, [2])
    client.close()
    store.stop()
    return store


def test_destroy_frees_the_arena_and_keeps_what_is_persisted(stopped_store):
    store = stopped_store
    for _ in range(2):
        store.run("--destroy").expect_success()
        assert [*store.arena_dir.glob("*"), *store.state_dir.glob("*")] == []
    store.arena_bytes = 2 * MIB
    client = store.start()
    assert client.keys() == ["0"]
    assert_noise(client, [0])


@pytest.mark.parametrize("flags", [["--destroy"], []], ids=["with --destroy", "alone"])
def test_destroy_persisted_leaves_only_other_peoples_files(stopped_store, flags):
    store = stopped_store
    others = [place / "notes.txt" for place in (store.spill_dirs[0], store.state_dir)]
    for path in others:
        path.write_text("not tarena's")
    store.run("--destroy-persisted", *flags).expect_success()
    assert sorted(store.files()) == sorted(others)
    others[1].unlink()
    client = store.start()
    assert (client.keys(), spill(client, "used_bytes")) == ([], 0)


@either_signal
def test_destroy_needs_only_the_socket_to_find_the_default_places(tarenad, mounts, how):
    daemon = tarenad(mounts=mounts)
    with daemon.connect() as client:
        client.put("w", 1)
    daemon.stop(how)
    assert {JOURNAL, PINS, "tarena.arena"} <= {path.name for path in mounts.files("/dev/shm")}
    tarenad("--destroy", mounts=mounts).expect_success()
    assert mounts.files("/dev/shm") == []


@pytest.mark.parametrize("flag", ["--destroy", "--destroy-persisted"])
def test_a_running_daemons_store_is_not_destroyed(store, flag):
    client = store.start()
    put_noise(client, [0], persist=True)
    before = store.files()
    store.run(flag).expect_failure("another tarenad")
    store.run(flag, "--socket", store.socket.with_name("other")).expect_failure("another tarenad")
    assert store.files() == before
    assert_noise(store.restart(), [0])


def assert_refused(store, *phrases, flags=()):
    before = store.files()
    store.run(*flags).expect_failure(*phrases)
    assert store.files() == before


def flip(path, offset, mask):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ mask]))


def path_in(store, kind):
    return {
        "journal": store.state_dir / JOURNAL,
        "pins": store.state_dir / PINS,
        "first spill file": store.spill_dirs[0] / SPILL_FILE,
        "second spill file": store.spill_dirs[1] / SPILL_FILE,
        "version": next(store.spill_dirs[0].glob("*.version")),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["journal", "pins", "first spill file", "second spill file", "version"]
)
def test_a_file_of_a_newer_format_is_refused_untouched(stopped_store, kind):
    store, path = stopped_store, path_in(stopped_store, kind)
    flip(path, FORMAT_OFFSET, 1 ^ 2)
    assert_refused(store, path, "format 2", "upgrade")
    flip(path, FORMAT_OFFSET, 1 ^ 2)
    assert_noise(store.start(), range(3))


@pytest.mark.parametrize("kind", ["second spill file", "version"])
def test_a_newer_format_is_refused_after_a_reboot_too(stopped_store, kind):
    store, path = stopped_store, path_in(stopped_store, kind)
    store.run("--destroy").expect_success()
    flip(path, FORMAT_OFFSET, 1 ^ 2)
    assert_refused(store, path, "format 2", "upgrade")
    flip(path, FORMAT_OFFSET, 1 ^ 2)
    assert_noise(store.start(), [0])


def test_a_surviving_version_whose_file_is_damaged_can_be_persisted_again(stopped_store):
    store = stopped_store
    flip(path_in(store, "version"), 0, 0x10)
    client = store.start()
    assert any("has to be persisted again" in line for line in store.daemon.warnings())
    assert not client.read("0").persisted
    client.persist("0")
    assert_noise(store.reboot(), [0])


@pytest.mark.parametrize("size", ["2MiB", "8MiB"])
def test_a_surviving_arena_of_another_size_is_refused_untouched(stopped_store, size):
    assert_refused(stopped_store, "4 MiB", "--arena", "--destroy", flags=["--arena", size])
    assert_noise(stopped_store.start(), range(3))


@pytest.mark.parametrize("offset", [0, 18, 60, 400], ids=["magic", "length", "origin", "record"])
def test_a_damaged_journal_is_refused_and_the_advice_works(stopped_store, offset):
    store, path = stopped_store, path_in(stopped_store, "journal")
    flip(path, offset, 0x10)
    assert_refused(store, path, "--destroy")
    store.run("--destroy").expect_success()
    assert list(store.arena_dir.glob("*")) == []
    assert_noise(store.start(), [0])


@pytest.mark.parametrize("given", [[], [0], [1]], ids=["none", "first", "second"])
def test_missing_spill_folders_are_refused_untouched(stopped_store, given):
    store, folders = stopped_store, stopped_store.spill_dirs
    store.spill_dirs = [folders[index] for index in given]
    assert_refused(store, "--spill-dir")
    store.spill_dirs = folders
    assert_noise(store.start(), range(3))


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("rebooted", [False, True], ids=["restart", "reboot"])
def test_a_drive_that_is_not_mounted_is_refused_untouched(stopped_store, index, rebooted):
    store, drive = stopped_store, stopped_store.spill_dirs[index]
    if rebooted:
        store.run("--destroy").expect_success()
    aside = drive.rename(drive.with_name("aside"))
    drive.mkdir()
    assert_refused(store, drive)
    aside.replace(drive)
    assert_noise(store.start(), [0] if rebooted else range(3))


def test_spill_folders_in_another_order_never_give_wrong_bytes(stopped_store):
    store = stopped_store
    store.spill_dirs.reverse()
    before = store.files()
    store.daemon = store.run()
    if not store.daemon.serving:
        store.daemon.expect_failure("--spill-dir")
        assert store.files() == before
        store.spill_dirs.reverse()
        store.daemon = store.run()
    assert_noise(store.connect(), range(3))


def test_a_damaged_version_file_is_skipped_and_left_in_place(store):
    client = store.start()
    usual = store.daemon.warnings()  # such as of a low memlock limit
    versions = put_noise(client, [0, 1], persist=True)
    store.lose_memory()
    path = store.spill_dirs[0] / f"{versions[0]}.version"
    flip(path, 100, 1)
    damaged = path.read_bytes()
    client = store.start()
    (warning,) = [line for line in store.daemon.warnings() if line not in usual]
    assert str(path) in warning
    assert client.keys() == ["1"]
    assert_noise(client, [1])
    assert path.read_bytes() == damaged


def test_two_daemons_cannot_share_a_folder(store, tarenad, folder):
    client = store.start()
    put_noise(client, range(20))
    for flags in (["--spill-dir", *store.spill_dirs], ["--state-dir", store.state_dir]):
        second = tarenad(*flags, socket=folder / "second")
        second.expect_failure("another tarenad", flags[1])
    assert_noise(store.restart(), range(20))


def test_spill_files_that_another_daemon_has_used_since_are_refused(stopped_store, tarenad, folder):
    store = stopped_store
    flags = [word for place in store.spill_dirs for word in ("--spill-dir", place)]
    other = tarenad(*flags, socket=folder / "other")
    with other.connect() as client:
        put_noise(client, range(10, 50))
        assert tier(client, 10) == "disk"
    other.stop(signal.SIGKILL)
    assert_refused(store, "--destroy")


def test_spill_folders_that_cannot_be_used(store, folder):
    (folder / "file").write_text("not a folder")
    store.spill_dirs = [folder / "file/spill"]
    assert_refused(store, "Not a directory")
    (folder / "same").symlink_to("spill")
    (folder / "spill").mkdir()
    store.spill_dirs = [folder / "spill", folder / "same"]
    assert_refused(store, "twice")
    store.spill_dirs.pop()
    (folder / "spill" / SPILL_FILE).write_text("someone else's")
    assert_refused(store, folder / "spill" / SPILL_FILE)


@pytest.mark.parametrize("lost", ["arena_dir", "state_dir"])
def test_with_half_of_the_memory_gone_only_persisted_versions_are_left(stopped_store, lost):
    shutil.rmtree(getattr(stopped_store, lost))
    client = stopped_store.start()
    assert client.keys() == ["0"]
    assert_noise(client, [0])


def test_a_lower_cap_loses_nothing(store):
    put_noise(store.start(), range(32))
    store.flags += ["--spill-size", "2MiB"]
    assert_noise(store.restart(), range(32))
