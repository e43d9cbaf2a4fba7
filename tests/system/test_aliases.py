"""Further names for a tensor, which share its bytes."""

import itertools

import numpy as np
import pytest
from system_support import (
    HANG_GUARD_S,
    MIB,
    WEIGHT,
    await_usage,
    join,
    overwrite_free_bytes,
    put_rows,
    raises,
    traffic,
    usage,
)

import tarena


def address(array):
    return array.__array_interface__["data"][0]


def test_tied_weights_are_stored_once(client):
    embedding = np.arange(MIB, dtype=np.int32).reshape(-1, 64)
    with client.write("model") as writer:
        writer.put("embedding", embedding)
        writer.alias("head", "embedding")
        writer.alias(name="other head", target="embedding")
    assert usage(client)["used_bytes"] == traffic(client, "put_bytes") == embedding.nbytes
    with client.read("model") as reader:
        assert reader.names() == ["embedding", "head", "other head"]
        assert len({address(reader.view(name)) for name in reader.names()}) == 1
        assert np.array_equal(reader.get("head", np.s_[5::7, 3:]), embedding[5::7, 3:])


@pytest.mark.parametrize("order", list(itertools.permutations(["put 0", "put 1", "alias"])))
@pytest.mark.parametrize("ranks", [[0], [1], [0, 1], [0, 0]], ids=str)
def test_any_rank_may_give_the_alias_at_any_time(client, order, ranks):
    writers = [join(client, rank) for rank in range(2)]
    for action in order:
        if action == "alias":
            for rank in ranks:
                writers[rank].alias("tied", "weight")
        else:
            rank = int(action[-1])
            put_rows(writers[rank], rank)
    for writer in writers:
        writer.commit()
    with client.read("policy") as reader:
        assert np.array_equal(reader.get("tied", np.s_[2:6, ::-1]), WEIGHT[2:6, ::-1])
        assert reader.shards("tied") == reader.shards("weight")


def test_both_names_read_the_same_of_overlapping_boxes(client):
    with client.write("policy") as writer:
        for first, rows in [(0, 5), (0, 6), (5, 3)]:
            writer.put("weight", np.full((rows, 6), rows), shape=(8, 6), offset=(first, 0))
        writer.alias("tied", "weight")
    with client.read("policy") as reader:
        assert reader.shards("tied") == reader.shards("weight")
        assert np.array_equal(reader.get("tied"), reader.get("weight"))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_tensors_can_have_aliases(client, shape):
    value = np.full(shape, 7, np.int16)
    with client.write("set") as writer:
        writer.alias("b", "a")
        writer.put("a", value)
    with client.read("set") as reader:
        found = reader.get("b")
    assert (found.dtype, found.shape, found.tolist()) == (value.dtype, shape, value.tolist())


def test_reservations_and_parameters_of_buckets_can_have_aliases(client):
    with client.write("set") as writer:
        writer.alias("b", "reserved")
        writer.alias("c", "param")
        writer.reserve("reserved", 3, "int8")[:] = 1
        writer.bucket("bucket", {"first": 2, "param": 3}, "int8").params["param"][:] = 2
    assert [found.tolist() for found in client.get_many("set", ["b", "c"])] == [[1] * 3, [2] * 3]


def test_a_rank_with_an_empty_shard_need_not_know_of_the_tie(client):
    with join(client, 0) as writer:
        writer.put("weight", WEIGHT)
        writer.alias("tied", "weight")
    with join(client, 1) as writer:
        for name in ("weight", "tied"):
            writer.put(name, WEIGHT[8:], shape=WEIGHT.shape, offset=(8, 0))
    assert np.array_equal(client.get_many("policy", ["tied"])[0], WEIGHT)


def test_a_view_of_an_alias_outlives_the_set(client):
    with client.write("set") as writer:
        writer.put("weight", WEIGHT)
        writer.alias("tied", "weight")
    with client.read("set") as reader:
        view = reader.view("tied")
    client.delete("set")
    overwrite_free_bytes(client)
    assert np.array_equal(view, WEIGHT)


def test_more_aliases_than_the_daemon_resolves_in_one_turn(client):
    names = [f"layer.{number}" for number in range(5000)]
    with client.write("set") as writer:
        for name in names:
            writer.alias(name, "weight")
        writer.put("weight", WEIGHT)
    assert usage(client)["extents"] == 1
    assert (np.array(client.get_many("set", names)) == WEIGHT).all()


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda w: w.alias("tied", "wieght"), '"tied" is an alias of "wieght", which nobody put'),
        (lambda w: (w.put_blob("b", b"x"), w.alias("tied", "b")), '"b", which nobody put'),
        (lambda w: (w.alias("a", "weight"), w.alias("b", "a")), '"a", which is an alias itself'),
        (lambda w: (w.alias("a", "b"), w.alias("b", "a")), '"b", which is an alias itself'),
        (lambda w: (w.put("a", -WEIGHT), w.alias("a", "weight")), "but rank 1 also put it"),
        (lambda w: (w.alias("a", "weight"), w.put("a", WEIGHT[0])), "but rank 1 also put it"),
        (lambda w: (w.put("a", WEIGHT[:0]), w.alias("a", "weight")), "it is already float32"),
        (lambda w: (w.put("a", [1], shape=2), w.alias("b", "a")), "has a hole"),
    ],
)
def test_a_bad_alias_fails_the_version_on_every_rank(client, add, words):
    before = usage(client)
    first, last = (put_rows(join(client, rank), rank) for rank in range(2))
    add(last)
    first.commit()
    with raises(tarena.VersionFailedError, words):
        last.commit()
    with raises(tarena.VersionFailedError, words):
        first.wait(timeout=HANG_GUARD_S)
    await_usage(client, before)


def test_ranks_that_disagree_on_the_target_fail_the_version(client):
    first, last = (join(client, rank) for rank in range(2))
    first.alias("tied", "a")
    words = 'rank 1 makes "tied" an alias of "b", but it is one of "a"'
    with raises(tarena.VersionFailedError, words):
        last.alias("tied", "b")
    with raises(tarena.VersionFailedError, words):
        first.commit()


def test_bad_arguments_leave_the_writer_usable(client):
    with client.write("set") as writer:
        for arguments, words in [
            (("a", "a"), "cannot be an alias of itself"),
            (("", "a"), "name is empty"),
            (("b", "x" * 1025), "1024"),
            (("b", None), "the target must be a str"),
            (("b",), "missing the argument 'target'"),
        ]:
            with raises(tarena.ArgumentError, words):
                writer.alias(*arguments)
        writer.put("a", WEIGHT)
    with raises(tarena.ArgumentError, "already committed"):
        writer.alias("b", "a")
    with client.read("set") as reader:
        assert reader.names() == ["a"]
