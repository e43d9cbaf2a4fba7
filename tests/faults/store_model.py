"""What a store may hold. A version is known by its step, from which all of its bytes follow."""

from typing import NamedTuple

import numpy as np

KEEP = 1
COLUMNS = 1024
_NOISE = np.frombuffer(np.random.default_rng(0).bytes(8 << 20), np.uint8)


class Version(NamedTuple):
    name: str
    step: int
    persisted: bool = False


class Contents:
    """Some of each way in which bytes get into a version."""

    def __init__(self, step, rows):
        noise = _NOISE[step * 1009 :]
        self.weight = noise[: rows * COLUMNS].reshape(rows, COLUMNS)
        self.bias = noise[4 << 20 :][:1000]
        self.blob = noise[5 << 20 :][:300].tobytes()

    def write(self, writers):
        edge = len(self.weight) // 2
        writers[0].put("weight", self.weight[:edge], shape=self.weight.shape, offset=(0, 0))
        writers[0].put("bias", self.bias)
        writers[0].alias("tied", "bias")
        writers[1].put_blob("config", self.blob)
        writers[1].put("weight", self.weight[edge:], shape=self.weight.shape, offset=(edge, 0))

    def tensors(self):
        return {"weight": self.weight, "bias": self.bias, "tied": self.bias}

    def check(self, reader):
        expected = self.tensors()
        assert sorted(reader.names()) == sorted(expected)
        for name, tensor in zip(expected, reader.get_many(list(expected)), strict=True):
            assert np.array_equal(tensor, expected[name]), f"{name} of step {reader.step} is wrong"
        assert bytes(reader.blob("config")) == self.blob


def trimmed(state):
    """The newest KEEP versions of each set, and its newest persisted one."""
    kept = set()
    for name in {version.name for version in state}:
        versions = sorted(version for version in state if version.name == name)
        kept.update(versions[-KEEP:], [version for version in versions if version.persisted][-1:])
    return frozenset(kept)


def with_persisted(state, step):
    return trimmed({v._replace(persisted=True) if v.step == step else v for v in state})


class Model:
    """`states` has one member, unless a call has failed and may or may not have been applied."""

    def __init__(self):
        self.states = {frozenset()}
        self.rows = {}
        self.names = {}
        self.numbers = {}
        self.doubtful = set()  # steps whose persist failed, and may yet turn out to have worked
        self.saved = set()  # steps that were asked to persist, and are not known to be deleted

    def possible(self):
        states = set(self.states)
        for step in sorted(self.doubtful):
            states |= {with_persisted(state, step) for state in states}
        return states

    def may_change(self, change):
        self.states |= set(map(change, self.states))

    def has_changed(self, change):
        self.states = set(map(change, self.states))

    def observe(self, client):
        """Checks the bytes of every version that the daemon lists, and gives them all."""
        seen = []
        for name in client.keys():  # noqa: SIM118
            for number in client.versions(name):
                with client.read(name, version=number) as reader:
                    assert self.numbers.setdefault(reader.step, number) == number, "applied twice"
                    Contents(reader.step, self.rows[reader.step]).check(reader)
                    seen.append(Version(name, reader.step, reader.persisted))
        return frozenset(seen)

    def check(self, client):
        seen = self.observe(client)
        assert seen in self.possible()
        self.states = {seen}
        numbers = [self.numbers[step] for step in sorted(self.numbers)]
        assert numbers == sorted(set(numbers)), "a number went back, or was used again"

    def assert_reboot_may_leave(self, seen):
        assert all(version.persisted and version.step in self.saved for version in seen), seen
        owed = [{version for version in state if version.persisted} for state in self.possible()]
        assert any(versions <= seen for versions in owed), f"{seen} has none of {owed}"

    def copy(self):
        twin = Model()
        for key, value in vars(self).items():
            setattr(twin, key, value.copy())
        return twin
