"""Every release opens the store of format 1 in tests/golden. If one of these tests fails, it is the
daemon that has to change."""

import fcntl
import hashlib
import os
import struct

import golden_store
import pytest
import stored_files
from golden_store import ARENA_FILE, describe, digest
from spill_support import JOURNAL, PINS, SPILL_FILE, evict_all, take_arena, tiers
from stored_files import BEGIN, DROP, EXTENT, TENSOR, Record, read_log, rewrite_log
from system_support import KIB, MIB, raises, wait_until

import tarena

VERSIONS = golden_store.versions()


@pytest.fixture(params=["restart", "reboot"])
def event(request, store):
    golden_store.unpack(store, rebooted=request.param == "reboot")
    return request.param


def line_of(name):
    return next(line for line in VERSIONS if line["set"] == name)


def assert_version(client, line):
    with client.read(line["set"], version=line["version"]) as reader:
        assert (reader.step, reader.run) == (line["step"], line["run"])
        assert reader.names() == list(line["tensors"])
        for name, expected in line["tensors"].items():
            shards = sorted([list(s.offset), list(s.shape), s.rank] for s in reader.shards(name))
            assert [*describe(reader.get(name)), shards] == expected, (line["set"], name)
        assert {name: digest(reader.blob(name)) for name in reader.blobs()} == line["blobs"]


def assert_store(client, lines):
    found = {
        (name, version, version in client.versions(name, persisted=True))
        for name in client.keys()  # noqa: SIM118
        for version in client.versions(name)
    }
    assert found == {(line["set"], line["version"], line["reboot"]) for line in lines}
    for line in lines:
        assert_version(client, line)


def test_the_golden_files_are_the_frozen_ones():
    both = golden_store.ARCHIVE.read_bytes() + golden_store.MANIFEST.read_bytes()
    assert hashlib.sha256(both).hexdigest()[:32] == "0eede2f9ae890b4519bd7e876d757d5b"


def test_they_are_laid_out_as_documented_and_leave_nothing_out(store):
    golden_store.unpack(store, rebooted=False)
    records, tail = read_log(store.state_dir / JOURNAL)
    assert {record.type for record in records} == set(range(1, 8))
    assert any(tail)
    assert len(stored_files.read_pins(store.state_dir / PINS)) == 4
    path = store.spill_dirs[0] / f"{line_of('large')['version']}.version"
    original, (records, _) = path.read_bytes(), read_log(path)
    rewrite_log(path, records)
    assert path.read_bytes() == original
    striped = max((stored_files.runs_of(r) for r in records if r.type == EXTENT), key=len)
    assert {file for _, _, file in striped} == {0, 1}


def test_every_byte_is_there_and_stays_there(store, event):
    lines = [line for line in VERSIONS if line[event]]
    client = store.start()
    assert str(store.spill_dirs[0]) not in store.daemon.log()
    assert store.version_files() == [line["version"] for line in lines if line["reboot"]]
    assert list(store.spill_dirs[0].glob("*.new")) == []
    assert_store(client, lines)
    # What this release writes has to go around the old bytes, and add to the old journal.
    client.put("filler", bytearray(MIB))
    evict_all(client)
    client.delete("filler")
    assert_store(store.restart(), lines)
    assert_store(store.reboot(), [line for line in lines if line["reboot"]])


def test_persisted_versions_fit_another_arena_and_order_of_folders(store):
    golden_store.unpack(store, rebooted=True)
    store.arena_bytes = MIB
    store.spill_dirs.reverse()
    assert_store(store.start(), [line for line in VERSIONS if line["reboot"]])


def test_no_number_is_used_again(store, event):
    last = line_of("dropped" if event == "restart" else "deleted")["version"]
    version = store.start().put("new", 1)
    assert version > last
    assert store.restart().versions("new") == [version]


def test_sets_keep_as_many_versions_as_they_did(store, event):
    client = store.start()
    new = [client.put("kept", 0, persist=persist) for persist in [True] * 3 + [False] * 4]
    assert client.versions("kept") == new[1:3] + new[4:]


def test_only_versions_from_before_the_failed_sync_cannot_be_persisted(store):
    golden_store.unpack(store, rebooted=False)
    client = store.start()
    with raises(tarena.Error, "syncing", "publish it again"):
        client.persist("doubted")
    for name in ("spilled", "resident"):
        client.persist(name)
    client = store.reboot()
    for name in ("spilled", "resident"):
        assert_version(client, line_of(name))


def test_extents_are_adopted_where_they_were(store):
    golden_store.unpack(store, rebooted=False)
    client = store.start()
    places = {("resident", "v"): "arena", ("spilled", "w"): "disk", ("dtypes", "int8"): "both"}
    for (name, tensor), place in places.items():
        with client.read(name) as reader:
            assert tiers(reader, tensor) == [place]


def test_pins_last_as_long_as_their_clients_lock(store):
    golden_store.unpack(store, rebooted=False)
    pins = stored_files.read_pins(store.state_dir / PINS)
    with open(store.arena_dir / ARENA_FILE, "rb", buffering=0) as arena:
        for _, _, client_id in pins:
            lock = struct.pack("hhqqi", fcntl.F_RDLCK, 0, client_id, 1, 0)
            fcntl.fcntl(arena, fcntl.F_OFD_SETLK, lock)
        before = arena.read()
        client = store.start()
        assert client.stats()["arena"]["pinned_bytes"] == sum(size for _, size, _ in pins)
        take_arena(client)
        arena.seek(0)
        after = arena.read()
        for offset, size, _ in pins:
            assert after[offset : offset + size] == before[offset : offset + size]
    wait_until(lambda: client.stats()["arena"]["pinned_bytes"] == 0, client.stats)


def with_byte(records, kind, offset, value):
    at = next(at for at, record in enumerate(records) if record.type == kind)
    body = bytearray(records[at].body)
    body[offset] = value
    return [*records[:at], Record(kind, bytes(body)), *records[at + 1 :]]


NOVELTIES = {
    "type 200": lambda records: [*records, Record(200, b"of a later release")],
    "flags 128": lambda records: with_byte(records, BEGIN, 16, 128),
    "kind 200": lambda records: with_byte(records, TENSOR, 12, 200),
    "dtype 200": lambda records: with_byte(records, TENSOR, 13, 200),
}


@pytest.mark.parametrize("novelty", NOVELTIES)
def test_what_a_later_release_adds_is_refused_and_not_taken_for_damage(store, event, novelty):
    path = store.state_dir / JOURNAL
    if event == "reboot":
        path = store.spill_dirs[0] / f"{line_of('large')['version']}.version"
    rewrite_log(path, NOVELTIES[novelty](read_log(path)[0]))
    before = store.files()
    store.run().expect_failure(path, novelty, "newer release", "upgrade")
    assert store.files() == before


def test_a_dropped_number_cannot_begin_again(store):
    golden_store.unpack(store, rebooted=False)
    path = store.state_dir / JOURNAL
    (origin, *rest), _ = read_log(path)
    drop = Record(DROP, struct.pack("<Q", line_of("large")["version"]))
    rewrite_log(path, [origin, drop, *rest])
    store.run().expect_failure(path, "damaged", "number")


def test_a_stray_file_that_uses_up_the_numbers_does_not_spoil_the_journal(store):
    golden_store.unpack(store, rebooted=True)
    stray = store.spill_dirs[0] / f"{2**63 - 1}.version"
    stray.touch()
    with raises(tarena.Error, "used up", stray.name):
        store.start().put("new", 1)
    assert_store(store.restart(), [line for line in VERSIONS if line["reboot"]])
    store.stop()
    stray.unlink()
    store.run("--destroy").expect_success()
    assert store.start().put("new", 1) < 2**63 - 1


def test_a_spill_file_that_was_cut_short_loses_only_the_bytes_that_are_gone(store, event):
    os.truncate(store.spill_dirs[1] / SPILL_FILE, 64 * KIB)
    lines = [line for line in VERSIONS if line[event]]
    for start in (store.start, store.restart):
        client = start()
        assert sum(len(client.versions(name)) for name in client.keys()) == len(lines)  # noqa: SIM118
        with client.read("large") as reader, raises(tarena.Error, "striped", "damaged"):
            reader.get("striped")
