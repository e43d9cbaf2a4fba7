"""A get or a put that is refused touches no destination and keeps no bytes, whoever copies."""

import numpy as np
import pytest
from system_support import WEIGHT, nothing_changes, publish_rows, raises, traffic

from tarena import ArgumentError, NotFoundError, NotViewableError, OutOfRangeError


@pytest.fixture(params=["library", "daemon"])
def allocate(request, client):
    return client.empty if request.param == "daemon" else np.empty


@pytest.mark.parametrize(
    ("name", "region", "dtype", "kind", "cause"),
    [
        ("weight", np.s_[1:9], "float32", OutOfRangeError, ('"weight"', "9", "8")),
        ("weight", np.s_[:, -7:], "float32", OutOfRangeError, ('"weight"', "-7", "6")),
        ("weight", np.s_[:4], "float32", ArgumentError, ('"weight"', "(4, 6)", "(8, 6)")),
        ("weight", ..., "int32", ArgumentError, ('"weight"', "float32", "int32")),
        ("weight", ..., "float16", ArgumentError, ("a cast has to be asked for",)),
        ("bias", ..., "float32", NotFoundError, ('no tensor "bias"',)),
    ],
)
def test_a_bad_last_item_spoils_no_destination(client, allocate, name, region, dtype, kind, cause):
    publish_rows([client, client])
    good, bad = allocate((1000, 8, 6), "float32"), allocate((8, 6), dtype)
    good[:] = bad[:] = -1
    items = [*(("weight", ..., out) for out in good), (name, region, bad)]
    moved = traffic(client, "get_bytes")
    with nothing_changes(client), raises(kind, *cause) as refusal:
        client.get_many("policy", items)
    assert "partly written" not in str(refusal.value)
    assert traffic(client, "get_bytes") == moved
    assert (good == -1).all()
    assert (bad == -1).all()


@pytest.mark.parametrize(
    ("offset", "kind", "cause"),
    [((5, 0), OutOfRangeError, "(8, 6)"), ((0, 0), ArgumentError, "already put [0:4, 0:6]")],
)
def test_a_bad_last_box_adds_none_and_the_writer_can_go_on(client, allocate, offset, kind, cause):
    source = allocate(WEIGHT.shape, WEIGHT.dtype)
    source[:] = WEIGHT
    top = ("w", source[:4], (8, 6), (0, 0))
    with client.write("w") as writer:
        with nothing_changes(client), raises(kind, 'tensor "w"', cause):
            writer.put_many([("extra", source), top, ("w", source[4:], (8, 6), offset)])
        writer.put_many([top, ("w", source[4:], (8, 6), (4, 0))])
    assert client.read("w").names() == ["w"]
    assert np.array_equal(client.get("w"), WEIGHT)


def test_a_view_across_shards_is_refused_rather_than_copied(client):
    publish_rows([client, client])
    with nothing_changes(client), raises(NotViewableError, "[3:5, 0:6]", "get it instead"):
        client.view("policy", np.s_[3:5])
