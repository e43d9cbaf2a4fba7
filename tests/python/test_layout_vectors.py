"""Every line of tests/vectors, which PyTorch and torchtitan computed."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

import tarena
from tarena import layout


def every_line_of(name, count):
    lines = (Path(__file__).parents[1] / "vectors" / f"{name}.jsonl").read_text().splitlines()
    assert len(lines) == count
    ids = [f"line {number + 1}" for number in range(count)]
    return pytest.mark.parametrize("vector", [json.loads(line) for line in lines], ids=ids)


def as_lists(value):
    return json.loads(json.dumps(value))


def parse_placement(text):
    return layout.Replicate() if text == "R" else layout.Shard(*map(int, text[1:].split("/")))


def region(offset, shape):
    return tuple(slice(start, start + length) for start, length in zip(offset, shape, strict=True))


def counting(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def elements_of_range(shape, first, count):
    found = np.full(count, -1)
    for box in layout.range_boxes(shape, first, count):
        elements = counting(shape)[region(box.offset, box.shape)].ravel()
        found[box.local_first : box.local_first + len(elements)] = elements
    return found.tolist()


@every_line_of("placements", 67)
def test_placements(vector):
    whole = counting(vector["shape"])
    placements = [parse_placement(text) for text in vector["placements"]]
    for coordinate, expected in zip(np.ndindex(*vector["mesh"]), vector["ranks"], strict=True):
        found = layout.mesh(whole.shape, vector["mesh"], placements, coordinate)
        local = np.full(found.shape, -1)
        for box in found.boxes:
            local[region(box.local_offset, box.shape)] = whole[region(box.offset, box.shape)]
        assert {"shape": list(found.shape), "elements": local.ravel().tolist()} == expected
        assert sum(math.prod(box.shape) for box in found.boxes) == local.size


@every_line_of("ragged", 31)
def test_ragged(vector):
    arguments = vector.pop("shape"), vector.pop("prefix_dims"), vector.pop("units")
    if "error" in vector:
        with pytest.raises(tarena.ArgumentError, match=re.escape(vector["error"])):
            layout.ragged(*arguments)
        return
    found = layout.ragged(*arguments)
    assert {field: as_lists(getattr(found, field)) for field in vector} == vector
    shape, prefix_dims, _ = arguments
    for start, end in found.ranges:
        assert elements_of_range(shape, start, end - start) == list(range(start, end))
        assert len(layout.range_boxes(shape, start, end - start)) <= 2 * prefix_dims - 1


@every_line_of("grouped_ragged", 63)
def test_grouped_ragged(vector):
    arguments = vector.pop("shapes"), vector.pop("prefix_dims"), vector.pop("units")
    if "error" in vector:
        with pytest.raises(tarena.ArgumentError, match=re.escape(vector["error"])):
            layout.grouped(*arguments)
        return
    found = layout.grouped(*arguments)
    assert {field: as_lists(getattr(found, field)) for field in vector} == vector


@pytest.fixture(scope="module")
def shared_client():
    with tarena.serve(arena="8MiB") as server, tarena.connect(server.socket) as client:
        yield client


@pytest.mark.filterwarnings("ignore::tarena.DaemonWarning")
@every_line_of("grouped_ragged", 63)
def test_grouped_ragged_in_the_arena(shared_client, vector):
    """Each rank numbers its range by its place in the bucket, which the parameters then show."""
    params = {f"p{number}": shape for number, shape in enumerate(vector["shapes"])}
    options = {"prefix_dims": vector["prefix_dims"], "units": vector["units"]}
    world = len(vector["units"])
    writers = [shared_client.write("set", step=0, rank=rank, world=world) for rank in range(world)]
    if "error" in vector:
        for writer in writers:
            with pytest.raises(tarena.ArgumentError, match=re.escape(vector["error"])):
                writer.bucket("bucket", params, "int32", **options)
        for writer in writers:
            writer.close()
        return
    for rank, writer in enumerate(writers):
        bucket = writer.bucket("bucket", params, "int32", **options)
        assert [list(rows.shape) for rows in bucket.params.values()] == vector["local_shapes"][rank]
        bucket.flat[:] = vector["rank_offsets"][rank] + np.arange(vector["rank_sizes"][rank])
        version = writer.commit()
    with shared_client.read("set", version=version) as reader:
        for (name, shape), offset in zip(params.items(), vector["param_offsets"], strict=True):
            assert np.array_equal(reader.view(name), offset + counting(shape))
