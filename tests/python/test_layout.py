"""tarena.layout beside the installed PyTorch, at its edges, and with bad input."""

import math
import pickle
import random

import numpy as np
import pytest

import tarena
from tarena import layout
from tarena.layout import Replicate, Shard


def region(offset, shape):
    return tuple(slice(start, start + length) for start, length in zip(offset, shape, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_meshes_split_as_the_installed_pytorch_does(torch, seed):
    from torch.distributed.tensor import placement_types

    def split(tensor, placement, ranks, position):
        if isinstance(placement, Replicate):
            return tensor
        theirs = placement_types.Shard(placement.dim)
        if placement.split_factor > 1:
            theirs = placement_types._StridedShard(
                placement.dim, split_factor=placement.split_factor
            )
        return theirs._split_tensor(tensor, ranks, with_padding=False)[0][position]

    rng = random.Random(seed)
    box_counts = set()
    for _ in range(250):
        shape = [rng.choice([0, *range(1, 14), 24, 36]) for _ in range(rng.randint(1, 3))]
        mesh = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
        placements = [
            Shard(rng.randrange(len(shape)), rng.choice([1, 1, 2, 3]))
            if rng.random() < 0.8
            else Replicate()
            for _ in mesh
        ]
        coordinate = [rng.randrange(ranks) for ranks in mesh]
        expected = whole = torch.arange(math.prod(shape)).reshape(shape)
        for dimension in zip(placements, mesh, coordinate, strict=True):
            expected = split(expected, *dimension)
        found = layout.mesh(shape, mesh, placements, coordinate)
        local = torch.full(found.shape, -1)
        for box in found.boxes:
            local[region(box.local_offset, box.shape)] = whole[region(box.offset, box.shape)]
        assert torch.equal(local, expected), (shape, mesh, placements, coordinate)
        box_counts.add(len(found.boxes))
    assert box_counts >= {0, 1, 2, 3}


def test_a_negative_dimension_counts_from_the_end():
    assert layout.mesh((4, 6), (2,), [Shard(-1)], (1,)) == ((4, 3), (((0, 3), (4, 3), (0, 0)),))
    assert layout.mesh((4, 6), (2,), [Shard(-2)], (1,)).shape == (2, 6)


def test_a_scalar_is_one_box():
    assert layout.mesh((), (2,), [Replicate()], (1,)) == ((), (((), (), ()),))
    assert layout.range_boxes((), 0, 1) == [((), (), 0)]


def test_numpy_integers_and_a_bare_length_are_taken():
    found = layout.grouped([np.array([4, 2]), np.int64(4)], np.int32(1), np.array([1, 3]))
    assert found == layout.grouped({"w": (4, 2), "b": 4}, 1, (1, 3))
    assert (found.shapes, found.prefix_dims) == (((4, 2), (4,)), 1)


def test_rows_of_no_elements_are_still_shared_out():
    assert layout.ragged((4, 0), 1, [1, 3]) == layout.RaggedLayout(
        ((0, 0), (0, 0)), ((1, 0), (3, 0))
    )


def test_shares_place_each_parameter_in_a_range():
    found = layout.grouped([(3, 4), (5,), (2, 6)], 1, [1, 3])
    assert found.shares(1) == [(12, 0, 0, (0, 4)), (0, 5, 0, (5,)), (0, 12, 12, (2, 6))]


def test_results_can_be_hashed_and_pickled():
    results = {
        layout.mesh((4, 6), (2,), [Shard(0, 2)], (1,)),
        layout.ragged((4, 6), 1, [1, 3]),
        layout.grouped([(4, 6)], 1, [1, 3]),
        Shard(0, 2),
        Replicate(),
    }
    assert pickle.loads(pickle.dumps(results)) == results


BAD, BAD_TYPE, OUTSIDE = tarena.ArgumentError, tarena.ArgumentTypeError, tarena.OutOfRangeError


@pytest.mark.parametrize(
    ("function", "arguments", "kind", "words"),
    [
        (layout.mesh, ((4,), (2, 2), [Shard(0)], (0, 0)), BAD, "have 2, 1 and 2"),
        (layout.mesh, ((4,), 2, [Shard(0)], (0,)), BAD_TYPE, "must be sequences"),
        (layout.mesh, ((4,), (2,), [Shard(0)], (2,)), BAD, "coordinate 2 is outside"),
        (layout.mesh, ((4,), (2,), [Shard(0)], (-1,)), BAD, "coordinate must be at least 0"),
        (layout.mesh, ((4,), (2,), [Shard(0)], (None,)), BAD_TYPE, "integer, not None"),
        (layout.mesh, ((4,), (0,), [Shard(0)], (0,)), BAD, "size must be at least 1"),
        (layout.mesh, ((4,), (2**32 + 2,), [Shard(0)], (0,)), BAD, "size must be at most"),
        (layout.mesh, ((4,), (2,), [Shard(1)], (0,)), BAD, "of a 1-D tensor is 1"),
        (layout.mesh, ((4,), (2,), [Shard(-2)], (0,)), BAD, "of a 1-D tensor is -2"),
        (layout.mesh, ((), (2,), [Shard(0)], (0,)), BAD, "of a 0-D tensor"),
        (layout.mesh, ((4,), (2,), [Shard(0.0)], (0,)), BAD_TYPE, "not float"),
        (layout.mesh, ((4,), (2,), [Shard(0, 0)], (0,)), BAD, "split_factor must be at least 1"),
        (layout.mesh, ((4,), (2,), [Shard(0, 65537)], (0,)), BAD, "split factor 65537"),
        (layout.mesh, ((4,), (2,), ["S0"], (0,)), BAD_TYPE, "not builtins.str"),
        (layout.mesh, ((-4,), (2,), [Shard(0)], (0,)), BAD, "negative length"),
        (layout.mesh, ((1,) * 9, (), (), ()), BAD, "9 dimensions"),
        (layout.ragged, ((4, 2), 3, [1]), BAD, "prefix_dims is 3"),
        (layout.ragged, ((4, 2), 0, [1]), BAD, "prefix_dims must be at least 1"),
        (layout.ragged, ((4, 2), None, [1]), BAD_TYPE, "prefix_dims must be an integer"),
        (layout.ragged, ((4, 2), 1, []), BAD, "no rank has any units"),
        (layout.ragged, ((4, 2), 1, [0, 0]), BAD, "no rank has any units"),
        (layout.ragged, ((4, 2), 1, [3, -1]), BAD, "units must be at least 0, not -1"),
        (layout.ragged, ((4, 2), 1, [0.5, 0.5]), BAD_TYPE, "not float"),
        (layout.ragged, ((4, 2), 1, 2), BAD_TYPE, "units must be a sequence"),
        (layout.ragged, ((4, 2), 1, [2**62] * 2), BAD, "overflows"),
        (layout.ragged, ((4, 2), 1, [1] * 65537), BAD, "65537 entries"),
        (layout.grouped, ([], 1, [1]), BAD, "at least one parameter"),
        (layout.grouped, (7, 1, [1]), BAD_TYPE, "shapes must be a sequence"),
        (layout.grouped, ({"w": (4, 2), "b": (4,)}, 2, [1]), BAD, '"b": prefix_dims is 2'),
        (layout.grouped, ({"w": (4, "2")}, 1, [1]), BAD_TYPE, "'w': the shape must be"),
        (layout.grouped, ({3: (4,)}, 1, [1]), BAD_TYPE, "name must be a str"),
        (layout.grouped, ([(1, 2**40), (1, 2**40 + 1)], 1, [1]), BAD, "overflows"),
        (layout.grouped([(4,)], 1, [1, 1]).shares, (2,), BAD, "is 2, but .* below 2"),
        (layout.grouped([(4,)], 1, [1, 1]).shares, (-1,), BAD, "at least 0"),
        (layout.range_boxes, ((4, 2), 7, 2), OUTSIDE, "2 elements from 7 on"),
        (layout.range_boxes, ((4, 2), -1, 2), OUTSIDE, "from -1 on"),
        (layout.range_boxes, ((4, 2), 0, 2**64), BAD, "64 bits"),
    ],
)
def test_bad_input_is_named(function, arguments, kind, words):
    with pytest.raises(kind, match=words):
        function(*arguments)
