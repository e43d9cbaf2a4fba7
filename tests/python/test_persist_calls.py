"""Persist and prefetch, as the package offers them."""

import numpy as np
import pytest

import tarena

MIB = 1 << 20


def test_persist_gives_the_number_and_shows_in_listings(service):
    with service.connect() as client:
        first, second, third = (client.put("w", [n], keep=3, keep_persisted=2) for n in range(3))
        assert client.versions("w", persisted=True) == []
        assert (client.persist("w", first), client.persist("w")) == (first, third)
        assert client.versions("w", persisted=True) == [first, third]
        for version in (second, third):
            with client.read("w", version=version) as reader:
                (shard,) = reader.shards("w")
                assert reader.persisted is shard.on_disk is (version == third)
                assert shard.in_arena is True
        with pytest.raises(tarena.NotFoundError, match="absent"):
            client.persist("absent")
        with pytest.raises(tarena.NotFoundError):
            client.persist("w", third + 1)


def test_each_way_to_commit_can_persist(service):
    with service.connect() as client:
        options = {"keep": 1, "keep_persisted": 3}
        versions = [client.put("w", [0], persist=True, **options)]
        versions.append(client.put_async("w", [1], persist=True).result())
        for rank in (0, 1):
            with client.write("w", step=1, rank=rank, world=2, persist=rank == 0) as writer:
                writer.put("w", [2])
        versions.append(writer.wait())
        newest = client.put("w", [3])
        assert client.versions("w") == [*versions, newest]
        service.reboot()
        assert client.versions("w") == versions
        assert client.get("w").tolist() == [2]


def test_what_cannot_be_persisted(client):
    client.put("w", [1])
    for call in (lambda: client.persist("w"), lambda: client.put("x", [1], persist=True)):
        with pytest.raises(tarena.NotSupportedError) as caught:
            call()
        assert not isinstance(caught.value, tarena.NotViewableError)
    with pytest.raises(tarena.ArgumentError, match="version must be at least 1"):
        client.persist("w", 0)
    with pytest.raises(tarena.ArgumentError, match="keep_persisted must be at least 1"):
        client.write("w", keep_persisted=0)


def test_prefetch_takes_names_and_regions(service):
    def resident():
        return "".join(name for name in "abcde" for shard in reader.shards(name) if shard.in_arena)

    with service.connect() as client:
        with client.write("set", persist=True) as writer:
            for name in "abcde":
                for half in (0, 1):
                    writer.put(name, np.full(8192, half), shape=[16384], offset=[8192 * half])
        service.reboot()
        with client.read("set") as reader:
            for names, expected in [
                ([], ""),
                ("a", "aa"),
                ({"b": np.s_[:10], "c": None}, "aabcc"),
                (iter(["b", ("d", np.s_[-1])]), "aabbccd"),
                (None, "aabbccddee"),
            ]:
                reader.prefetch(names)
                assert resident() == expected


@pytest.mark.parametrize(
    ("names", "kind", "words"),
    [
        ("absent", tarena.NotFoundError, "absent"),
        ({"w": np.s_[:9]}, tarena.OutOfRangeError, '"w"'),
        ({"w": [0]}, tarena.ArgumentTypeError, "'w': a region takes"),
        (5, tarena.ArgumentTypeError, "not int"),
    ],
)
def test_prefetch_checks_its_items_even_without_spill(client, names, kind, words):
    client.put("w", [1, 2])
    with client.read("w") as reader:
        reader.prefetch()
        with pytest.raises(kind, match=words):
            reader.prefetch(names)


@pytest.mark.parametrize("folders", [1, 2])
def test_a_private_daemon_spills_and_leaves_nothing(make_server, tmp_path, folders):
    paths = [tmp_path / str(i) for i in range(folders)]
    server = make_server(
        arena="8MiB", spill_dir=paths if folders > 1 else paths[0], spill_size="32MiB"
    )
    data = np.arange(3 * MIB, dtype=np.int32)
    with tarena.connect(server.socket) as client:
        client.put("w", data)
        assert np.array_equal(client.get("w"), data)
        spill = client.stats()["spill"]
        assert spill["folders"] == folders
        assert 30 * MIB < spill["size_bytes"] <= 32 * MIB
    server.close()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
