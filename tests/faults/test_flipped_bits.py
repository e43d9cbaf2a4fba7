"""One wrong bit in each kind of file gives an error that names it, and never wrong bytes."""

import contextlib
import functools
import random
import struct

import numpy as np
import pytest
from fault_scenes import mixed_state
from fault_sweep import SEEDS, check_and_go_on, restart, stride_of
from system_support import raises

from tarena import DiskError

HEADER_BYTES = 32

pytestmark = pytest.mark.parametrize("seed", SEEDS)


@contextlib.contextmanager
def flipped(path, offset, chance):
    def flip(mask):
        with open(path, "r+b") as file:
            file.seek(offset)
            (byte,) = file.read(1)
            file.seek(offset)
            file.write(bytes([byte ^ mask]))

    mask = 1 << chance.randrange(8)
    flip(mask)
    try:
        yield
    except BaseException:
        print(f"with mask {mask:#x} at byte {offset} of {path.name}")
        raise
    flip(mask)


def places_in(size_bytes, chance):
    """A byte of each word of the header, and some of the rest."""
    header = [word + chance.randrange(4) for word in range(0, HEADER_BYTES, 4)]
    return [*header, *chance.sample(range(HEADER_BYTES, size_bytes), 24), size_bytes - 1][
        :: min(stride_of(), 7)
    ]


@pytest.mark.parametrize("engine", [None, "auto"], ids=["simulated", "auto"])
@pytest.mark.parametrize("name", ["weight", "bias", "config"])
def test_in_spilled_data(make_store, seed, name, engine):
    chance = random.Random(seed)
    with make_store(seed=seed, engine=engine) as store:
        store.start()
        step = store.publish("a", persist=True)
        contents = store.contents(step)
        data = {"weight": contents.weight[:36], "bias": contents.bias, "config": contents.blob}[
            name
        ]
        path = store.daemon.folders[0] / "tarena.spill"
        start = path.read_bytes().index(bytes(data)[:300])
        buffer = store.client.empty(contents.bias.shape, np.uint8)
        for offset in (0, chance.randrange(len(bytes(data))), len(bytes(data)) - 1):
            store.push_out()
            with flipped(path, start + offset, chance), store.open(step) as reader:
                ways = [reader.blob] if name == "config" else [reader.get, reader.prefetch]
                if name == "bias":
                    ways += [reader.view, functools.partial(reader.get, out=buffer)]
                for way in ways * 2:
                    with raises(DiskError, f'"{name}"', "checksum"):
                        way(name)
                assert np.array_equal(reader.get("weight", np.s_[36:]), contents.weight[36:])
            store.read(step)
        del buffer, ways, way
        restart(store)
        check_and_go_on(store)


def files_of(daemon):
    folders = (daemon.state, daemon.root / "arena", *daemon.folders)
    return {path: path.read_bytes() for folder in folders for path in folder.iterdir()}


def bytes_in_use(path):
    data = path.read_bytes()
    if path.name == "tarena.journal":
        return struct.unpack_from("Q", data, 16)[0] % (1 << 48)
    return max(len(data[:4096].rstrip(b"\0")), 2 * HEADER_BYTES)


@pytest.mark.parametrize(
    "name", ["state/tarena.journal", "state/tarena.pins", "spill0/tarena.spill"]
)
def test_in_what_a_restart_reads(make_store, seed, name):
    chance = random.Random(seed)
    with make_store(seed=seed) as store:
        store.start()
        mixed_state(store)
        daemon, path = store.daemon, store.daemon.root / name
        daemon.kill()
        store.close_writers()
        refusals = 0
        for offset in places_in(bytes_in_use(path), chance):
            intact = files_of(daemon)
            with flipped(path, offset, chance):
                damaged = files_of(daemon)
                if daemon.try_to_start():
                    store.check()  # nothing rests on that bit
                    daemon.kill()
                else:
                    assert daemon.wait() == 1
                    assert "error" in daemon.log().splitlines()[-1]
                    assert files_of(daemon) == damaged
                    refusals += 1
            for other, data in intact.items():
                with open(other, "r+b") as file:
                    file.write(data)
        assert refusals > 0
        store.start()
        check_and_go_on(store)


def test_in_a_version_file(make_store, seed):
    chance = random.Random(seed)
    with make_store(seed=seed) as store:
        store.start()
        victim, other = (store.publish(name, persist=True) for name in "ab")
        daemon = store.daemon
        daemon.kill()
        store.detach()
        path = daemon.folders[0] / f"{store.model.numbers[victim]}.version"
        spill_file = daemon.folders[0] / "tarena.spill"
        spilled = spill_file.read_bytes()
        skips = 0
        for offset in places_in(path.stat().st_size, chance):
            daemon.reboot()
            with flipped(path, offset, chance):
                if not daemon.try_to_start():
                    assert daemon.wait() == 1
                    assert f"{path.name} has format" in daemon.log().splitlines()[-1]
                    continue
                store.attach()
                steps = {version.step for version in store.model.observe(store.client)}
                assert other in steps
                skips += victim not in steps
                assert daemon.log().count(f"a persisted version is lost: {path} ") == skips
                store.detach()
                daemon.kill()
            spill_file.write_bytes(spilled)  # the lost version's space was given back
        assert skips > 0
        daemon.reboot()
        store.start()
        store.check()
        store.drain()
