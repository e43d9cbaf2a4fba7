"""Four writers publish a model's weights by rows, and two readers fetch them by columns."""

import argparse
import statistics
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from demo_models import DEFAULT_MODEL, Model, ModelError, load_model
from demo_processes import ProcessError, Team

import tarena

WRITERS = 4
READERS = 2
ROUNDS = 5
MIB = 1 << 20


def share(length: int, rank: int, world: int) -> slice:
    return slice(length * rank // world, length * (rank + 1) // world)


def as_bytes(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(np.uint8)


def pack(arrays: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Copies arrays into one buffer, without gaps, so that one memcpy can move the same bytes."""
    buffer = np.empty(sum(array.nbytes for array in arrays), np.uint8)
    copies = {}
    start = 0
    # The widest dtypes come first, which keeps every array aligned.
    for index, array in sorted(enumerate(arrays), key=lambda pair: -pair[1].itemsize):
        copies[index] = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        copies[index][...] = array
        start += array.nbytes
    return buffer, [copies[index] for index in range(len(arrays))]


class Writer:
    """A trainer that holds some rows of every tensor. Scalars are the first writer's."""

    def __init__(self, rank: int, socket: str, model: Model) -> None:
        self.rank = rank
        self.step = 0
        self.client = tarena.connect(socket)
        boxes = []
        for name, tensor in model.items():
            if tensor.ndim > 0:
                rows = share(len(tensor), rank, WRITERS)
                offset = (rows.start, *[0] * (tensor.ndim - 1))
                boxes.append(tarena.PutItem(name, tensor[rows], tensor.shape, offset))
            elif rank == 0:
                boxes.append(tarena.PutItem(name, tensor))
        self.buffer, shards = pack([box.data for box in boxes])
        self.items = [box._replace(data=shard) for box, shard in zip(boxes, shards, strict=True)]
        self.spare = self.buffer.copy()

    def size_bytes(self) -> int:
        return self.buffer.nbytes

    def memcpy(self) -> None:
        np.copyto(self.spare, self.buffer)

    def transfer(self) -> None:
        self.step += 1
        with self.client.write("model", step=self.step, rank=self.rank, world=WRITERS) as writer:
            writer.put_many(self.items)


class Reader:
    """An inference worker that wants some columns of every tensor, part of a vector, any scalar."""

    def __init__(self, rank: int, socket: str, model: Model) -> None:
        self.client = tarena.connect(socket)
        regions = {}
        for name, tensor in model.items():
            if tensor.ndim >= 2:
                regions[name] = np.s_[:, share(tensor.shape[1], rank, READERS)]
            else:
                regions[name] = share(len(tensor), rank, READERS) if tensor.ndim else ...
        self.expected = {name: model[name][region] for name, region in regions.items()}
        self.buffer, outs = pack(list(self.expected.values()))
        self.items = [
            tarena.GetItem(name, region, out)
            for (name, region), out in zip(regions.items(), outs, strict=True)
        ]
        # memcpy() leaves every byte wrong, so check() passes only if transfer() wrote them all.
        self.inverted = ~self.buffer

    def size_bytes(self) -> int:
        return self.buffer.nbytes

    def memcpy(self) -> None:
        np.copyto(self.buffer, self.inverted)

    def transfer(self) -> None:
        with self.client.read("model") as reader:
            reader.get_many(self.items)

    def check(self) -> None:
        for item in self.items:
            if not np.array_equal(as_bytes(item.out), as_bytes(self.expected[item.name])):
                raise ValueError(f"the bytes read for '{item.name}' differ from the model's")


@dataclass
class Measurement:
    team: Team
    counter: str  # of the daemon's, for this direction
    moved_bytes: list[int] = field(default_factory=list)
    transfer_s: list[float] = field(default_factory=list)
    memcpy_s: list[float] = field(default_factory=list)

    def add_round(self, client: tarena.Client) -> None:
        self.memcpy_s.append(self.team.time("memcpy"))
        before = client.stats()["traffic"][self.counter]
        self.transfer_s.append(self.team.time("transfer"))
        self.moved_bytes.append(client.stats()["traffic"][self.counter] - before)

    def row(self, label: str) -> str:
        asked_bytes = sum(self.team.call("size_bytes"))
        speed, reference = (
            asked_bytes / statistics.median(seconds) / 1e9
            for seconds in (self.transfer_s, self.memcpy_s)
        )
        sizes = f"{asked_bytes:>17,}{max(self.moved_bytes):>17,}"
        return f"{label:<22}{sizes}{speed:>8.1f}{reference:>13.1f}"


def check_memory(model_bytes: int) -> None:
    # The arena, and on each side the tensors and memcpy's other buffer.
    needed_mib = 5 * model_bytes // MIB
    meminfo = Path("/proc/meminfo").read_text()
    available_mib = int(meminfo.partition("MemAvailable:")[2].split()[0]) // 1024
    if needed_mib > available_mib:
        raise ModelError(
            f"this model needs {needed_mib} MiB of memory here, and {available_mib} MiB are "
            "available; choose a smaller one"
        )


def start_daemon(model: Model, model_bytes: int) -> tarena.Server:
    padding_bytes = 4096 * WRITERS * len(model)  # each shard may be aligned to 4 KiB
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        server = tarena.serve(arena=f"{(model_bytes + padding_bytes) // MIB + 16}MiB")
    for warning in caught:
        print(f"demo: {warning.message}", file=sys.stderr)
    return server


def run(model: Model, origin: str) -> None:
    model_bytes = sum(tensor.nbytes for tensor in model.values())
    check_memory(model_bytes)
    dtypes = ", ".join(sorted({tensor.dtype.name for tensor in model.values()}))
    with (
        start_daemon(model, model_bytes) as server,
        Team(Writer, WRITERS, server.socket, model) as writers,
        Team(Reader, READERS, server.socket, model) as readers,
        tarena.connect(server.socket) as client,
    ):
        arena = client.stats()["arena"]
        pages = "huge pages" if arena["backing"] == "hugetlbfs" else "ordinary pages"
        print(f"\nmodel  {origin}: {len(model)} tensors, {model_bytes / MIB:.1f} MiB, {dtypes}")
        print(f"arena  {arena['size_bytes'] // MIB} MiB on {pages}\n", flush=True)

        puts, gets = Measurement(writers, "put_bytes"), Measurement(readers, "get_bytes")
        for _ in range(ROUNDS):
            puts.add_round(client)
            gets.add_round(client)
            readers.call("check")
            client.delete("model")

        print(f"{'':<22}{'bytes asked for':>17}{'bytes moved':>17}{'GB/s':>8}{'memcpy GB/s':>13}")
        print(puts.row(f"{WRITERS} writers, by rows"))
        print(gets.row(f"{READERS} readers, by columns"))
    print(f"\nEvery byte read matches the model. Speeds are medians of {ROUNDS} rounds;")
    print("memcpy copies as many bytes, contiguously, in the same processes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        metavar="MODEL",
        nargs="?",
        default=DEFAULT_MODEL,
        help="a safetensors file, index or folder, or a Hugging Face name (default: %(default)s)",
    )
    try:
        run(*load_model(parser.parse_args().model))
    except (ModelError, ProcessError, tarena.Error) as error:
        sys.exit(f"demo: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
