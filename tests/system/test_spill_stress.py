"""Processes make random calls on a small arena, while they and the daemon are killed.

A version's contents follow from its set and step, and a shared ledger says which steps have to be
there. For a longer run, set TARENA_STRESS_SECONDS and TARENA_STRESS_SEED.
"""

import contextlib
import mmap
import os
import random
import signal
import time

import numpy as np
import pytest
from spill_support import noise
from system_support import HANG_GUARD_S, KIB, MIB

import tarena

SECONDS = float(os.environ.get("TARENA_STRESS_SECONDS", "1.2"))
SEED = int(os.environ.get("TARENA_STRESS_SEED", "0"))
WORKERS, SETS = 3, 12
PINNED_BYTES = 512 * KIB  # the most in one view or buffer, so that puts and gets always have room
SHAPES = [(1, 1), (3, 7), (40, 100), (64, 256), (129, 257), (300, 333), (700, 401), (1000, 700)]
LARGER_THAN_THE_ARENA = (2100, 1100)
POOL = (noise(0, 3 * MIB) % 251).astype(np.float32)  # exact in every dtype that is cast to

# Steps, each written by the set's owner alone. `deletes` counts those that were begun.
ENTRY = np.dtype([(key, "i8") for key in ("tried", "published", "persisted", "deleted", "deletes")])


def tensors_of(index, step):
    dice = random.Random(index << 32 | step)
    if dice.random() < 0.05:
        shapes = [LARGER_THAN_THE_ARENA]
    elif dice.random() < 0.15:
        shapes = dice.choices(SHAPES[:4], k=150)
    else:
        shapes = dice.choices(SHAPES, k=dice.randint(1, 4))
    return {
        str(name): POOL[dice.randrange(500_000) :][: rows * columns].reshape(rows, columns)
        for name, (rows, columns) in enumerate(shapes)
    }


def is_aborted(step):
    return step % 9 == 0


def assert_whole(reader, index):
    expected = tensors_of(index, reader.step)
    assert sorted(reader.names()) == sorted(expected)
    for name, found in reader.get_many(dict.fromkeys(expected)).items():
        assert np.array_equal(found, expected[name]), (index, reader.step, name)


@contextlib.contextmanager
def newest(client, ledger, index):
    """A reader of a version that the ledger allows, or None if it allows there to be none."""
    before = ledger[index].copy()
    try:
        reader = client.read(str(index))
    except tarena.NotFoundError:
        reader = None
    with reader or contextlib.nullcontext():
        step = reader.step if reader else 0
        assert step >= before["published"] or ledger[index]["deletes"] > before["deletes"], index
        assert not reader or (before["deleted"] < step and not is_aborted(step)), index
        yield reader


class Worker:
    def __init__(self, client, ledger, rank, seed):
        self.client, self.ledger, self.dice = client, ledger, random.Random(seed)
        self.owned = range(rank, SETS, WORKERS)
        self.view = None  # and what it has to hold

    def region(self, tensor):
        def axis(length):
            start = self.dice.randrange(length)
            some = slice(start, self.dice.randint(start, length), self.dice.choice([1, 1, 2, 37]))
            return self.dice.choice([slice(None), slice(None), some, some, slice(start, None, -3)])

        return tuple(map(axis, tensor.shape))

    def put(self, writer, name, tensor):
        how = self.dice.random()
        if how < 0.3 and tensor.nbytes <= PINNED_BYTES:
            with contextlib.suppress(tarena.ArenaFullError):
                buffer = self.client.empty(tensor.shape, tensor.dtype)
                buffer[:] = tensor
                tensor = buffer
        edge = self.dice.randrange(tensor.shape[1]) if how > 0.7 else 0
        writer.put(name, tensor[:, :edge], shape=tensor.shape)
        writer.put(name, tensor[:, edge:], shape=tensor.shape, offset=(0, edge))

    def publish(self):
        index = self.dice.choice(self.owned)
        entry, persist = self.ledger[index], self.dice.random() < 0.1
        entry["tried"] = step = int(entry["tried"]) + 1
        tensors = tensors_of(index, step)
        with self.client.write(str(index), step=step, persist=persist) as writer:
            if len(tensors) > 4:
                writer.put_many(tensors)
            else:
                for name, tensor in tensors.items():
                    self.put(writer, name, tensor)
            if is_aborted(step):
                writer.abort()
                return
        entry["published"] = step
        if persist:
            entry["persisted"] = step

    def persist(self):
        index = self.dice.choice(self.owned)
        with newest(self.client, self.ledger, index) as reader:
            if reader:
                self.client.persist(str(index), reader.version)
                self.ledger[index]["persisted"] = reader.step

    def delete(self):
        index = self.dice.choice(self.owned)
        entry = self.ledger[index]
        entry["published"] = entry["persisted"] = 0
        entry["deletes"] += 1
        with contextlib.suppress(tarena.NotFoundError):
            self.client.delete(str(index))
            entry["deleted"] = entry["tried"]

    def read_some(self, reader, tensors):
        name, tensor = self.dice.choice(list(tensors.items()))
        region, how = self.region(tensor), self.dice.random()
        expected, dtype = tensor[region], self.dice.choice(["float32", "float32", "float16"])
        if how < 0.1:
            reader.prefetch(self.dice.choice([None, {name: region}]))
        elif how < 0.3 and tensor.nbytes <= PINNED_BYTES:
            with contextlib.suppress(tarena.NotViewableError, tarena.ArenaFullError):
                self.view = reader.view(name, region), expected
        else:
            out = None
            if how < 0.6 and expected.nbytes <= PINNED_BYTES:
                with contextlib.suppress(tarena.ArenaFullError):
                    out = self.client.empty(expected.shape, dtype)
            found = reader.get(name, region, out=out, dtype=dtype)
            assert np.array_equal(found, expected), (reader.step, name, region)

    def read(self):
        index = self.dice.randrange(SETS)
        with newest(self.client, self.ledger, index) as reader:
            if reader and self.dice.random() < 0.3:
                assert_whole(reader, index)
            elif reader:
                for _ in range(3):
                    self.read_some(reader, tensors_of(index, reader.step))

    def act(self):
        (action,) = self.dice.choices(
            [self.read, self.publish, self.persist, self.delete], [60, 35, 2, 3]
        )
        with contextlib.suppress(tarena.DaemonLostError):
            action()
        assert not self.view or np.array_equal(*self.view)


def work(socket, ledger, rank, seed, deadline):
    with tarena.connect(socket, reconnect_timeout=HANG_GUARD_S) as client:
        worker = Worker(client, ledger, rank, seed)
        yield
        while time.monotonic() < deadline:
            worker.act()
        worker.view = None
    yield


@pytest.mark.parametrize("copy_worker", [False, True], ids=["poller", "copy worker"])
def test_random_calls_and_kills_lose_and_change_nothing(store, spawn, request, copy_worker):
    dice = random.Random(2 * SEED + copy_worker)
    ledger = np.frombuffer(mmap.mmap(-1, SETS * ENTRY.itemsize), ENTRY)
    store.stripe(dice.randint(1, 2))
    if copy_worker:
        store.flags += ["--cores", "{},{}".format(*request.getfixturevalue("two_cores"))]
    store.start()
    deadline = time.monotonic() + SECONDS

    def start_worker(rank):
        peer = spawn(work, store.socket, ledger, rank, dice.random(), deadline)
        peer.step()
        peer.begin()
        return peer

    peers = [start_worker(rank) for rank in range(WORKERS)]
    while time.monotonic() < deadline:
        time.sleep(dice.random() * SECONDS**0.5 / 4)
        rank = dice.randrange(2 * WORKERS)
        if rank >= WORKERS:
            assert store.daemon.running, store.daemon.log()
            store.restart(dice.choice([signal.SIGKILL] * 3 + [signal.SIGTERM])).close()
        elif not peers[rank].has_result():
            peers[rank].discard()
            peers[rank] = start_worker(rank)
    for peer in peers:
        peer.result()
        peer.discard()

    client = store.connect()
    for index in range(SETS):
        with newest(client, ledger, index) as reader:
            if reader:
                assert_whole(reader, index)
    if dice.random() < 0.5:
        return  # to the check for leaks
    client = store.reboot()
    ledger["published"] = ledger["persisted"]
    for index in range(SETS):
        with newest(client, ledger, index) as reader:
            if reader:
                assert reader.persisted
                assert_whole(reader, index)
