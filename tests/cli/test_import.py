import io
import json
import os
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from checkpoint_files import (
    INDEX,
    assert_same,
    encode,
    entry,
    noise,
    publish,
    save_sharded,
    stored,
)
from safetensors.numpy import save, save_file

MIB = 2**20
GOOD = save({"a": noise((4, 4)), "b": noise(3, "uint8")})
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
SECOND_PART = "model-00002-of-00003.safetensors"


def zip_archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return data.getvalue()


@pytest.fixture
def refused(cli, client):
    """Gives the error of an import, which must not have written a byte or touched the set."""

    def attempt(path):
        version = client.put("m", noise(3))
        before = client.stats()
        message = cli.error("import", path, "m", "--keep", 1)
        after = client.stats()
        assert client.versions("m")[-1] == version
        assert cli.json("ls")["sets"][0]["keep"] == 2
        assert after["catalog"] == before["catalog"]
        assert after["traffic"]["put_bytes"] == before["traffic"]["put_bytes"]
        return message

    return attempt


def test_one_file(cli, client):
    tensors = {
        "large": noise((1200, 1000)),
        "scalar": noise((), "float64"),
        "empty": noise((3, 0)),
        "eight": noise((2,) * 8, "int16"),
        "\u91cd\u307f/\U0001f600": noise(7, "bool"),
    } | {f"small.{i}": noise(100_000, seed=i) for i in range(24)}
    save_file(tensors, "m.safetensors", metadata={"format": "pt"})
    result = cli.json("import", "m.safetensors", "m", "--step", 0)
    assert result.pop("duration_ns") > 0
    assert result == {
        "name": "m",
        "version": client.versions("m")[0],
        "step": 0,
        "tensors": len(tensors),
        "size_bytes": sum(array.nbytes for array in tensors.values()),
        "files": ["m.safetensors"],
    }
    assert_same(stored(client, "m"), tensors)
    with client.read("m", step=0) as reader:
        assert json.loads(reader.blob("safetensors.metadata")) == {"format": "pt"}
        assert len(reader.shards("large")) == 1


def test_keep(cli, client):
    Path("m").write_bytes(GOOD)
    versions = [cli.json("import", "m", "m", "--keep", 3)["version"] for _ in range(4)]
    assert client.versions("m") == versions[1:]


def test_unaligned_tensors(cli, client):
    tensors = {"a": noise(3, "uint8"), "b": noise(5, "float64"), "c": noise(MIB // 2, "int16")}
    header = {
        "c": entry("I16", [MIB // 2], 43, 43 + MIB),
        "b": entry("F64", [5], 3, 43),
        "a": entry("U8", [3], 0, 3),
    }
    Path("m").write_bytes(encode(header, b"".join(array.tobytes() for array in tensors.values())))
    cli.text("import", "m", "m")
    assert_same(stored(client, "m"), tensors)


def test_a_fragmented_arena(cli, client):
    pinned = []
    with pytest.raises(MemoryError):  # noqa: PT012
        while True:
            pinned.append(client.empty((MIB,), "uint8"))
    del pinned[::2]
    assert client.stats()["arena"]["largest_free_bytes"] < 4 * MIB
    tensors = {"rows": noise((3000, 1001)), "wide": noise((2, 5 * MIB + 1), "uint8")}
    save_file(tensors, "m")
    cli.text("import", "m", "m")
    assert_same(stored(client, "m"), tensors)


def test_a_full_arena_keeps_the_old_version(cli, client):
    old = {"w": noise(5)}
    publish(client, "m", old)
    save_file({f"w{i}": np.zeros(40 * MIB, np.uint8) for i in range(2)}, "big")
    assert "no room for the 80 MiB of big" in cli.error("import", "big", "m", "--keep", 1)
    assert_same(stored(client, "m"), old)
    assert client.stats()["catalog"]["pending"] == 0


BAD_FILES = {
    "it is empty": b"",
    "it has 5 bytes": GOOD[:5],
    "its header needs": GOOD[:20],
    "truncated: its tensors need 67 bytes, but only 66": GOOD[:-1],
    "trailing bytes": GOOD + b"\n",
    "header length would be 18446744073709551615": b"\xff" * 8 + GOOD[8:],
    "header length would be 0": bytes(100),
    "not valid JSON": struct.pack("<Q", 30) + GOOD[8:],
    '"a" twice': encode(b'{"a":%s,"a":{}}' % json.dumps(entry("U8", [0], 0, 0)).encode()),
    'unknown dtype "F31"': encode({"a": entry("F31", [], 0, 4)}, bytes(4)),
    "takes 8 bytes": encode({"a": entry("F32", [2], 0, 4)}, bytes(4)),
    "overflows": encode({"a": entry("F32", [2**32, 2**32], 0, 0)}),
    "gap": encode({"a": entry("U8", [1], 1, 2)}, bytes(2)),
    "overlap": encode({"a": entry("U8", [2], 0, 2), "b": entry("U8", [1], 1, 2)}, bytes(2)),
    "the limit is 1024": encode({"n" * 1025: entry("U8", [0], 0, 0)}),
    "git lfs pull": LFS_POINTER,
    "a pickle": pickle.dumps({"w": [1.0] * 9}, protocol=2),
    "a zip archive": zip_archive(),
    "a web page": b"<!DOCTYPE html><html>401</html>",
    'no "weight_map"': b'{"model_type": "gpt2"}',
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file(refused, words):
    Path("bad.safetensors").write_bytes(BAD_FILES[words])
    message = refused("bad.safetensors")
    assert message.startswith("tarena: error: bad.safetensors: ")
    assert words in message


def test_what_is_no_file(refused):
    assert "cannot open absent: No such file" in refused("absent")
    os.mkfifo("fifo")
    assert "not a regular file" in refused("fifo")
    os.symlink("blobs/123", "link")
    assert "link to blobs/123, which is missing" in refused("link")


@pytest.mark.parametrize("path", ["c", "c/", f"c/{INDEX}"])
def test_a_sharded_checkpoint(cli, client, path):
    tensors = save_sharded("c")
    assert cli.json("import", path, "m")["files"][1] == f"c/{SECOND_PART}"
    assert len(client.versions("m")) == 1
    assert_same(stored(client, "m"), tensors)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_saved_on_windows(cli, client, encoding):
    tensors = save_sharded(".")
    Path(INDEX).write_bytes(Path(INDEX).read_text().replace("\n", "\r\n").encode(encoding))
    cli.text("import", INDEX, "m")
    assert_same(stored(client, "m"), tensors)


def test_a_hugging_face_cache(cli, client, refused):
    tensors = save_sharded("blobs")
    Path("snapshots/abc").mkdir(parents=True)
    for number, file in enumerate(list(Path("blobs").iterdir())):
        file.rename(f"blobs/{number}")
        os.symlink(f"../../blobs/{number}", f"snapshots/abc/{file.name}")
    for path in ("snapshots/abc", f"snapshots/abc/{INDEX}"):
        cli.text("import", path, "m")
        assert_same(stored(client, "m"), tensors)
    assert "inside snapshots/" in refused(".")


def test_folders_without_an_index(cli, client):
    tensors = save_sharded("parts", parts=11)
    Path("parts", INDEX).unlink()
    Path("parts/._model.safetensors").write_bytes(b"from a Mac")
    cli.text("import", "parts", "m")
    assert_same(stored(client, "m"), tensors)

    for name in ("model.safetensors", "part-0.safetensors", "m-00000-of-00002.safetensors"):
        folder = Path(name + ".d")
        folder.mkdir()
        (folder / name).write_bytes(GOOD)
        if "0." in name or "0-" in name:
            save_file({"c": noise(1)}, folder / name.replace("0.", "1.").replace("0-", "1-"))
        assert len(cli.json("import", folder, "m")["files"]) == len(os.listdir(folder))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([], "has no *.safetensors file"),
        (["pytorch_model.bin"], "convert pytorch_model.bin"),
        (["model.safetensors", "adapter.safetensors"], "ambiguous"),
        (["a.safetensors.index.json", "b.safetensors.index.json"], "ambiguous"),
        (["m-1-of-1.safetensors", "m-1-of-2.safetensors", "m-2-of-2.safetensors"], "ambiguous"),
        (["r1-1-of-2.safetensors", "r2-2-of-2.safetensors"], "ambiguous"),
        (["m-1-of-3.safetensors", "m-3-of-3.safetensors"], "part 2 of 3 is missing"),
        (["m-2-of-2.safetensors"], "part 1 of 2 is missing"),
        (["m-1-of-2.safetensors"], "part 2 of 2 is missing"),
        (["step-100.safetensors", "step-200.safetensors"], 'tensor "a" is in both'),
    ],
)
def test_a_bad_folder(refused, names, words):
    for name in names:
        Path(name).write_bytes(GOOD)
    assert words in refused(".")


def test_files_beside_the_index(cli, refused):
    save_sharded(".")
    Path("consolidated.safetensors").write_bytes(GOOD)
    assert "warning: consolidated.safetensors is not in" in cli.run("import", ".", "m").stderr
    assert "is one part of 3" in cli.run("import", SECOND_PART, "m").stderr
    Path("consolidated.safetensors").rename("model.safetensors")
    assert "ambiguous" in refused(".")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"extra": SECOND_PART}, "but it is in none of the parts"),
        ({"h.1.w": SECOND_PART}, "but it is in model-00001"),
        ({"h.1.w": None}, 'does not list tensor "h.1.w"'),
        ({"extra": "absent.safetensors"}, "cannot open absent.safetensors"),
        ({"extra": "../other.safetensors"}, "inside the index's folder"),
    ],
)
def test_an_index_that_disagrees(refused, change, words):
    save_sharded(".")
    weight_map = json.loads(Path(INDEX).read_text())["weight_map"] | change
    Path(INDEX).write_text(json.dumps({"weight_map": {k: v for k, v in weight_map.items() if v}}))
    assert words in refused(INDEX)


@pytest.mark.parametrize("file", [INDEX, "model-00003-of-00003.safetensors"])
def test_one_file_of_a_checkpoint_was_not_fetched(refused, file):
    save_sharded(".")
    Path(file).write_bytes(LFS_POINTER)
    assert f"{file}: it is a Git LFS pointer" in refused(".")


def test_the_parts_metadata_is_merged(cli, client):
    save_file({"a": noise(1)}, "1.safetensors", metadata={"rank": "1", "x": "x"})
    save_file({"b": noise(1)}, "2.safetensors", metadata={"rank": "2", "y": "y"})
    assert 'another value for the metadata "rank"' in cli.run("import", ".", "m").stderr
    with client.read("m") as reader:
        assert json.loads(reader.blob("safetensors.metadata")) == {"rank": "1", "x": "x", "y": "y"}


def test_a_bad_set_name(cli, client):
    Path("m").write_bytes(GOOD)
    assert "the limit is 1024" in cli.error("import", "m", "n" * 1025)
    assert client.keys() == []
