"""Persisted versions come back after a reboot, whole. The others do not."""

import numpy as np
import pytest
from spill_support import (
    assert_noise,
    contents,
    disk_traffic,
    evict_all,
    noise,
    publish_every_kind,
    put_noise,
    settle,
    spill,
    tier,
    tiers,
)
from system_support import (
    HANG_GUARD_S,
    KIB,
    MIB,
    WEIGHT,
    commit_rows,
    overwrite_free_bytes,
    raises,
    step_together,
    usage,
    wait_until,
)

import tarena


def persisted(client, name):
    return client.versions(name, persisted=True)


def test_every_kind_of_entry_comes_back(store):
    store.stripe(2)
    client = store.start()
    publish_every_kind(client)
    client.put("kept", 1, keep=4, keep_persisted=4)
    expected = contents(client)
    for name, version in expected:
        assert client.persist(name, version) == version
    for event in (store.reboot, store.restart, store.reboot):
        client = event()
        overwrite_free_bytes(client)
        assert contents(client) == expected
        assert usage(client)["persisted"] == len(expected)
    with client.read("重み") as reader:
        assert reader.persisted
        assert np.shares_memory(reader.view("w"), reader.view("tied"))


def test_persisting_writes_once_and_leaves_the_version_in_the_arena(store):
    client = store.start()
    (version,) = put_noise(client, [0])
    view = client.view("0")  # pinned bytes can be persisted
    assert not client.read("0").persisted
    with disk_traffic(client) as grew:
        assert client.persist("0") == client.persist("0", version) == version
    assert (grew["written_bytes"], tier(client, 0)) == (view.nbytes, "both")
    assert persisted(client, "0") == store.version_files() == [version]


@pytest.mark.parametrize("arena_mib", [1, 32], ids=["smaller", "larger"])
def test_a_reboot_into_an_arena_of_another_size(store, arena_mib):
    client = store.start()
    put_noise(client, [0], 5 * MIB, persist=True)
    put_noise(client, [1], 12 * MIB, persist=True)
    put_noise(client, range(2, 6), 1000, persist=True)
    store.arena_bytes = arena_mib * MIB
    client = store.reboot()
    assert settle(client)["read_bytes"] == 0
    for _ in range(2):
        assert_noise(client, [0], 5 * MIB)
        assert_noise(client, [1], 12 * MIB)
        assert_noise(client, range(2, 6), 1000)
    client.read("0").prefetch()
    assert tier(client, 0) == ("disk" if arena_mib == 1 else "both")
    put_noise(client, [6], 3 * MIB, persist=True)
    client = store.reboot()
    assert_noise(client, [0], 5 * MIB)
    assert_noise(client, [6], 3 * MIB)


def test_what_was_only_spilled_is_gone_whole_and_its_space_is_free(store):
    client = store.start()
    put_noise(client, [0], persist=True)
    put_noise(client, [1])
    evict_all(client)
    with client.write("0") as writer:
        writer.put_many({str(seed): noise(seed) for seed in range(24)})
    with client.read("0") as reader:
        assert (tiers(reader, "0"), tiers(reader, "23")) == (["disk"], ["arena"])

    client = store.reboot()
    assert (client.keys(), len(client.versions("0"))) == (["0"], 1)
    wait_until(lambda: spill(client, "used_bytes") == 512 * KIB, client.stats)
    wait_until(lambda: store.disk_bytes()[0] < MIB, store.disk_bytes)
    put_noise(client, range(2, 30))
    assert_noise(client, [0, *range(2, 30)])


@pytest.mark.parametrize("asking", [0, 2], ids=["first rank", "last rank"])
def test_one_ranks_option_makes_every_wait_wait(store, spawn, asking):
    store.start()

    def trainer(rank):
        own = tarena.connect(store.socket)
        writer = commit_rows(own, rank, world=3, persist=rank == asking)
        yield
        yield writer.wait(timeout=HANG_GUARD_S), store.version_files()

    peers = [spawn(trainer, rank) for rank in range(3)]
    for peer in peers[:2]:
        peer.step()
        peer.begin()
    peers[2].step()
    files = store.version_files()
    results = [peers[0].result(), peers[1].result(), peers[2].step()]
    assert results == [(*files, files)] * 3
    for peer in peers:
        peer.kill()
    with store.reboot().read("policy", step=7) as reader:
        assert [reader.version] == files
        assert np.array_equal(reader.get("weight"), WEIGHT)


def test_many_clients_persist_the_same_versions_at_once(store, spawn):
    client = store.start()
    versions = put_noise(client, range(4), MIB)

    def persister(first):
        own = tarena.connect(store.socket)
        yield sorted(own.persist(str((first + index) % 4)) for index in range(4))

    peers = [spawn(persister, index // 2) for index in range(4)]
    assert step_together(peers) == [versions] * 4
    assert spill(client, "written_bytes") == 4 * MIB
    assert_noise(store.reboot(), range(4), MIB)


def test_keep_never_removes_the_newest_persisted_version(store):
    client = store.start()
    first = client.put("w", 0, keep=1, persist=True)
    for event in (store.connect, store.restart, store.reboot):
        client = event()
        newest = [client.put("w", value) for value in range(1, 4)][-1]
        assert (client.versions("w"), persisted(client, "w")) == ([first, newest], [first])
        assert client.read("w", version=first).get("w") == 0
    client.persist("w")
    assert client.versions("w") == [newest]
    wait_until(lambda: store.version_files() == [newest], store.version_files)
    assert store.reboot().get("w") == 3


def test_keep_persisted_counts_apart_from_keep_and_is_remembered(store):
    client = store.start()
    safe = [client.put("w", 0, keep=2, keep_persisted=3, persist=True)]
    for event in (store.connect, store.restart, store.reboot, store.connect):
        client = event()
        client.put("w", -1)
        safe.append(client.put("w", len(safe), persist=True))
        newest = [client.put("w", -1) for _ in range(3)][-2:]
        assert (client.versions("w"), persisted(client, "w")) == (safe[-3:] + newest, safe[-3:])
    last = client.put("w", -1, keep_persisted=1)
    assert client.versions("w") == [safe[-1], newest[-1], last]
    wait_until(lambda: store.version_files() == safe[-1:], store.version_files)


def test_persisting_an_older_version_does_not_displace_a_newer_one(store):
    client = store.start()
    older, newer = client.put("w", 1), client.put("w", 2, persist=True)
    assert client.persist("w", older) == older
    client.put("w", 3, keep=1)
    assert persisted(client, "w") == [newer]
    assert store.reboot().get("w") == 2


def test_a_deleted_version_does_not_come_back(store):
    client = store.start()
    versions = [client.put("w", value, keep_persisted=2, persist=True) for value in (1, 2)]
    put_noise(client, [0], persist=True)
    held = client.read("0")
    evict_all(client)
    client.delete("0")
    client.delete("w", versions[1])
    assert store.version_files() == versions[:1]
    assert np.array_equal(held.get("0"), noise(0))
    client = store.reboot()
    assert (client.keys(), client.get("w")) == (["w"], 1)


def test_a_version_that_does_not_fit_on_disk_stays_published(store):
    client = store.start("--spill-size", "2MiB")
    safe = client.put("w", noise(0), persist=True)
    with raises(tarena.ArenaFullError, "published", "not persisted", "--spill-size"):
        client.put("w", noise(1, 3 * MIB), persist=True)
    with raises(tarena.ArenaFullError, "--spill-size"):
        client.persist("w")
    assert np.array_equal(client.get("w"), noise(1, 3 * MIB))
    assert persisted(client, "w") == store.version_files() == [safe]
    client.put("w", noise(2, MIB), persist=True)
    assert np.array_equal(store.reboot().get("w"), noise(2, MIB))


def test_only_a_published_version_can_be_persisted(store):
    client = store.start()
    version, pending = client.put("w", 1), commit_rows(client, 0)
    for arguments in (("none",), ("policy",), ("w", version + 1)):
        with raises(tarena.NotFoundError, arguments[0]):
            client.persist(*arguments)
    with raises(tarena.ArgumentError, "keep_persisted"):
        client.put("w", 1, keep_persisted=4097)
    assert store.version_files() == []
    pending.close()
    client.delete("policy")


@pytest.mark.parametrize("cause", ["--spill-dir", "--ephemeral"])
def test_a_daemon_that_cannot_persist_says_so_before_anything_is_published(tarenad, folder, cause):
    flags = ["--ephemeral", "--spill-dir", folder] if cause == "--ephemeral" else []
    with tarenad(*flags).connect() as client:
        version = client.put("w", 1)
        with raises(tarena.NotSupportedError, cause):
            client.persist("w")
        with raises(tarena.NotSupportedError, cause):
            client.put("w", 2, persist=True)
        assert client.versions("w") == [version]
