"""Random shardings and regions, against NumPy. Run as: slicing_property.py SOCKET SEED COUNT"""

import math
import sys

import numpy as np
from python_support import CASTABLE, DTYPES, assert_same, random_array

import tarena


def random_shape(rng):
    ndim = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 8])
    longest = {1: 3000, 2: 150, 3: 20, 4: 8}.get(ndim, 3)
    return tuple(int(rng.integers(rng.random() > 0.02, longest + 1)) for _ in range(ndim))


def random_values(rng, shape, dtype):
    if dtype in CASTABLE:  # finite, since the bits of a cast NaN are PyTorch's and not NumPy's
        return np.asarray(rng.normal(size=shape) * 100).astype(dtype)
    return random_array(rng, shape, dtype)


def random_box(rng, shape):
    return tuple(tuple(sorted(rng.integers(0, length + 1, 2).tolist())) for length in shape)


def random_sharding(rng, shape):
    """Boxes of (start, stop) that cover the tensor, and some that overlap them or are empty."""
    boxes = [tuple((0, length) for length in shape)]
    for _ in range(rng.integers(0, 7) if shape else 0):
        box = boxes.pop(rng.integers(len(boxes)))
        axis = rng.integers(len(shape))
        start, stop = box[axis]
        cut = int(rng.integers(start, stop + 1))
        boxes += [(*box[:axis], part, *box[axis + 1 :]) for part in [(start, cut), (cut, stop)]]
    return boxes + [random_box(rng, shape) for _ in range(rng.integers(0, 3))]


def random_index(rng, length):
    if length and rng.random() < 0.15:
        return int(rng.integers(-length, length))
    step = int(rng.choice([1, 1, 1, 1, 2, 3, 7, -1, -2, -5]))
    if length == 0:
        return slice(None, None, step)
    bounds = sorted(rng.integers(0, length + (step > 0), 2).tolist(), reverse=step < 0)
    for i, bound in enumerate(bounds):
        if rng.random() < 0.4:
            bounds[i] = None
        elif bound < length and rng.random() < 0.3:
            bounds[i] = bound - length
    return slice(*bounds, step)


def random_region(rng, shape):
    region = [random_index(rng, length) for length in shape]
    start, stop = sorted(rng.integers(0, len(shape) + 1, 2))
    if rng.random() < 0.2:
        region[start:stop] = [...]
    elif rng.random() < 0.2:
        del region[stop:]
    return tuple(region)


def strided(rng, allocate, shape, dtype):
    """A zeroed frame, and an array of `shape` in it with its own order, gaps and directions."""
    if rng.random() < 0.4:
        steps, order = [1] * len(shape), list(range(len(shape)))
    else:
        choices = [1, 1, -1, 2] if len(shape) < 5 else [1, -1]
        steps, order = rng.choice(choices, len(shape)).tolist(), rng.permutation(len(shape))
    frame = allocate([shape[axis] * abs(steps[axis]) + 1 for axis in order], dtype)
    frame.reshape(-1).view(np.uint8)[:] = 0
    array = frame.transpose(np.argsort(order))[(*(slice(1, None) for _ in shape), ...)]
    return frame, array[(*(slice(None, None, step) for step in steps), ...)]


def publish(rng, client, values, stored_dtype):
    world = int(rng.integers(1, 4))
    held = [set() for _ in range(world)]
    for box in random_sharding(rng, values.shape):
        for rank in rng.integers(0, world, rng.integers(1, 3)):  # two ranks make a replica
            held[rank].add(box)
    for rank, boxes in enumerate(held):
        with client.write("s", step=0, rank=rank, world=world) as writer:
            for box in sorted(boxes):
                part = values[(*(slice(*span) for span in box), ...)]
                allocate = client.empty if rng.random() < 0.5 else np.empty
                _, source = strided(rng, allocate, part.shape, part.dtype)
                source[...] = part
                offset = [start for start, _ in box]
                writer.put("t", source, shape=values.shape, offset=offset, dtype=stored_dtype)


def lies_in_one_shard(reader, shape, region):
    axes = [axis[region] for axis in np.indices(shape)]
    return any(
        all(
            ((start <= axis) & (axis < start + length)).all()
            for axis, start, length in zip(axes, shard.offset, shard.shape, strict=True)
        )
        for shard in reader.shards("t")
    )


def check_region(rng, client, reader, stored):
    """Returns whether the region could be a view."""
    region = random_region(rng, stored.shape)
    part = np.asarray(stored[region])
    dtype = str(rng.choice(CASTABLE)) if stored.dtype.name in CASTABLE else None
    expected = part.astype(np.float32).astype(dtype) if dtype else part
    assert_same(reader.get("t", region, dtype=dtype), expected)
    for allocate in (np.empty, client.empty):
        frame, out = strided(rng, allocate, expected.shape, expected.dtype)
        assert_same(reader.get("t", region, out=out, dtype=dtype), expected)
        out[...] = np.frombuffer(bytes(out.itemsize), out.dtype).reshape(())
        assert not any(frame.tobytes().strip(b"\0")), "bytes outside the destination changed"
    try:
        assert_same(reader.view("t", region), part)
    except tarena.NotViewableError:
        assert not lies_in_one_shard(reader, stored.shape, region)
        return False
    return math.prod(part.shape) > 0


def check_seed(client, seed):
    rng = np.random.default_rng(seed)
    dtype = str(rng.choice(CASTABLE if rng.random() < 0.5 else DTYPES))
    values = random_values(rng, random_shape(rng), dtype)
    stored_dtype = str(rng.choice(CASTABLE)) if dtype in CASTABLE else dtype
    stored = values if stored_dtype == dtype else values.astype(np.float32).astype(stored_dtype)
    publish(rng, client, values, stored_dtype)
    with client.read("s") as reader:
        return sum(check_region(rng, client, reader, stored) for _ in range(4))


def main(socket, first_seed, count):
    views = 0
    with tarena.connect(socket) as client:
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            try:
                views += check_seed(client, seed)
            except Exception as error:
                raise AssertionError(f"seed {seed} fails") from error
    print(views)


if __name__ == "__main__":
    main(*sys.argv[1:])
