"""How format1.tar.xz and format1.jsonl were made, by release 0.1.0. They are never made again: a
later format, or a new kind of record, gets a store of its own.

    PYTHONPATH=build/release/shm/python:tests/system build/venv/bin/python \\
        tests/golden/make_format1.py
"""

import contextlib
import hashlib
import json
import math
import sys
import tarfile
import tempfile
from pathlib import Path

import golden_store
import ml_dtypes  # noqa: F401 (gives NumPy the dtypes that it lacks)
import numpy as np
from golden_store import ARCHIVE, MANIFEST, describe, digest
from spill_support import JOURNAL, Store, evict_all
from stored_files import DOUBT, PUBLISH, Record, read_log, rewrite_log, set_origin

# Past any clock, so that only the files can keep a daemon from using these numbers again.
FIRST_VERSION = 1 << 60
DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
    complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"""


def pattern(seed, shape, dtype="uint8"):
    """Its period compresses well, and is a prime, so that bytes from a wrong place show."""
    period = np.frombuffer(hashlib.shake_128(seed.encode()).digest(251), np.uint8)
    data = np.resize(period, math.prod(shape) * np.dtype(dtype).itemsize)
    return (data & 1 if dtype == "bool" else data).view(dtype).reshape(shape)


class Draft:
    """A version, and its line of the manifest: what was put, not what a daemon gave back."""

    def __init__(self, client, name, *, world=1, step=None, run=None, **options):
        self.writers = [
            client.write(name, rank=rank, world=world, step=step, run=run, **options)
            for rank in range(world)
        ]
        self.line = {"set": name, "step": step, "run": run, "tensors": {}, "blobs": {}}
        self.line.update(restart=True, reboot=options.get("persist", False))

    def expect(self, name, whole, shards):
        """`shards` has the offset, shape and rank of each that is kept."""
        self.line["tensors"][name] = [*describe(whole), sorted(shards)]

    def whole(self, name, shape, dtype="uint8"):
        data = pattern(f"{self.line['set']} {self.line['step']} {name}", shape, dtype)
        self.expect(name, data, [([0] * data.ndim, shape, 0)] if data.size else [])
        return data

    def put(self, name, shape, dtype="uint8"):
        self.writers[0].put(name, self.whole(name, shape, dtype))
        return self

    def reserve(self, name, shape, dtype="uint8"):
        self.writers[0].reserve(name, shape, dtype)[...] = self.whole(name, shape, dtype)
        return self

    def put_boxes(self, name, whole, shards):
        for offset, shape, rank in shards:
            box = tuple(slice(at, at + length) for at, length in zip(offset, shape, strict=True))
            self.writers[rank].put(name, whole[box], shape=whole.shape, offset=offset)
        self.expect(name, whole, shards)

    def put_blob(self, name, data):
        self.writers[0].put_blob(name, data)
        self.line["blobs"][name] = digest(data)

    def publish(self):
        for writer in self.writers:
            writer.commit()
        self.line["version"] = self.writers[0].wait()
        for writer in self.writers:
            writer.close()
        return self.line


def publish_dtypes(client):
    draft = Draft(client, "dtypes", persist=True)
    for dtype in DTYPES.split():
        draft.put(dtype, (3, 2), dtype)
    return draft.publish()


def put_overlaps(draft):
    """The larger shard counts, or else the first. The one inside another is not kept."""
    shards = [([0], [3], 0), ([2], [4], 1), ([4], [4], 2), ([5], [1], 0)]
    for value, (offset, shape, rank) in enumerate(shards):
        draft.writers[rank].put(
            "overlaps", np.full(shape, value, "int8"), shape=(8,), offset=offset
        )
    draft.expect("overlaps", np.int8([0, 0, 1, 1, 1, 1, 2, 2]), shards[:3])


def put_bucket(draft):
    params = {"p": (7, 3), "q": (5,), "nothing": (0, 2)}
    wholes = {name: draft.whole(name, shape, "int32") for name, shape in params.items()}
    for writer in draft.writers:
        bucket = writer.bucket("bucket", params, "int32")
        shares = bucket.layout.shares(writer.rank)
        for (name, rows), share in zip(bucket.params.items(), shares, strict=True):
            rows[...] = wholes[name].ravel()[share.first :][: share.size].reshape(rows.shape)


def publish_sharded(client):
    draft = Draft(client, "重み/policy", world=3, step=-5, run="launch é", persist=True)
    rows = [([2 * rank, 0], [2, 5], rank) for rank in range(3)]
    draft.put_boxes("rows", pattern("rows", (6, 5), "float32"), rows)
    draft.writers[1].alias("tied", "rows")
    grid = [([0, 0], [4, 2], 0), ([0, 2], [1, 3], 1), ([1, 2], [3, 3], 2)]
    draft.put_boxes("grid", pattern("grid", (4, 5), "bfloat16"), grid)
    # More shards than one record takes.
    draft.put_boxes("many", pattern("many", (66,)), [([at], [1], at % 3) for at in range(66)])
    replica = draft.whole("replica", (9,), "int16")
    for writer in draft.writers:
        writer.put("replica", replica)
    put_overlaps(draft)
    put_bucket(draft)
    draft.put("scalar", (), "float64").put("empty", (3, 0, 2), "int64")
    draft.put("eight", (2, 1, 2, 1, 1, 3, 1, 2), "uint16")
    draft.put_blob("rows", b"a blob with a tensor's name\0\xff")
    draft.put_blob("empty", b"")
    draft.line["tensors"]["tied"] = draft.line["tensors"]["rows"]
    return draft.publish()


def publish_large(client):
    draft = Draft(client, "large", persist=True)
    draft.reserve("small, of three blocks", (40_000,)).reserve("the least large", (65_536,))
    return draft.reserve("striped", (1100, 301), "float32").publish()


def restart_after_failed_sync(store):
    store.stop()
    records, tail = read_log(store.state_dir / JOURNAL)
    rewrite_log(store.state_dir / JOURNAL, [*records, Record(DOUBT, b"\xff" * 8)], tail)
    return store.start()


def compact_journal(client):
    while client.stats()["journal"]["compactions"] == 0:
        client.put("x" * 1000, 0)
    client.delete("x" * 1000)


def fill(store):
    """Kills the daemon in the end, and gives the manifest."""
    floor = store.spill_dirs[0] / f"{FIRST_VERSION - 1}.version"
    floor.parent.mkdir()
    floor.touch()
    client = store.start()
    floor.unlink()

    lines = [Draft(client, "doubted").put("w", (10,)).publish()]
    client = restart_after_failed_sync(store)
    lines += [publish_dtypes(client), publish_large(client)]
    compact_journal(client)
    lines += [publish_sharded(client), Draft(client, "nothing", persist=True).publish()]
    for step in range(5):
        draft = Draft(client, "kept", step=step, keep=3, keep_persisted=2, persist=step in (1, 2))
        lines.append(draft.put("w", (100,)).publish())
    lines[-5]["restart"] = False
    lines.append(Draft(client, "spilled").reserve("w", (70_000,)).publish())
    evict_all(client)
    client.read("dtypes").prefetch()
    lines.append(Draft(client, "resident").put("w", (500,)).reserve("v", (66_000,)).publish())

    # Killed before it has removed a deleted version's file, and while it saves another.
    lines.append(Draft(client, "deleted", persist=True).put("w", (300,)).publish())
    file = store.spill_dirs[0] / f"{lines[-1]['version']}.version"
    saved = file.read_bytes()
    hold = client.read("deleted")
    pins = [hold.view("w"), client.read("resident").view("w"), client.empty(1000, np.uint8)]
    client.delete("deleted")
    lines[-1]["restart"] = False
    pending = Draft(client, "pending")
    pins.append(pending.writers[0].reserve("w", (2000,), "uint8"))
    pins[2][:], pins[3][:] = pattern("buffer", (1000,)), pattern("pending", (2000,))
    lines.append(Draft(client, "dropped").put("w", (10,)).publish() | {"restart": False})
    client.delete("dropped")
    lines.append(Draft(client, "torn").put("w", (10,)).publish() | {"restart": False})
    store.stop()
    file.write_bytes(saved)
    (store.spill_dirs[0] / f"{lines[-4]['version']}.version.new").write_bytes(saved[:50])

    # And before `end` took in the last record, which is there only in part.
    (*records, last), tail = read_log(store.state_dir / JOURNAL)
    assert last.type == PUBLISH
    rewrite_log(store.state_dir / JOURNAL, records, last.sealed()[:20] + tail)
    return lines


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main():
    if ARCHIVE.exists():
        sys.exit(f"{ARCHIVE} exists, and is frozen")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        contextlib.closing(Store(Path(folder), Path(memory))) as store,
    ):
        folders = golden_store.prepare(store)
        lines = fill(store)
        set_origin(store.state_dir / JOURNAL, b"", 0, 0, "arena/tarena.arena")
        with tarfile.open(ARCHIVE, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
            archive.add(folder, "format1", recursive=False, filter=anonymous)
            for name, path in folders.items():
                archive.add(path, f"format1/{name}", filter=anonymous)
    MANIFEST.write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
