import json
import os
import re
import resource
import stat
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from checkpoint_files import (
    INDEX,
    assert_same,
    encode,
    entry,
    load_sharded,
    noise,
    publish,
    read_header,
    save_sharded,
    snapshot,
    stored,
)
from safetensors.numpy import load_file, save_file

DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
LAYERS = {f"h.{i}": noise(256, seed=i) for i in range(5)}  # 1 KiB each


def load_any_dtype(path):
    return {
        name: np.frombuffer(info["data"], DTYPES[info["dtype"]]).reshape(info["shape"])
        for name, info in safetensors.deserialize(Path(path).read_bytes())
    }


def test_every_dtype_of_the_package_is_mapped_or_refused_by_name(cli):
    with pytest.raises(safetensors.SafetensorError) as unknown:
        safetensors.deserialize(encode({"a": entry("?", [], 0, 0)}))
    known = set(re.findall(r"`(\w+)`", str(unknown.value)))
    assert known >= set(DTYPES)
    for name in known - set(DTYPES):
        Path("m").write_bytes(encode({"a": entry(name, [0], 0, 0)}))
        assert name in cli.error("import", "m", "m")


def test_every_dtype_goes_both_ways_aligned(cli, client):
    tensors = {name: noise((3, 1), dtype) for name, dtype in DTYPES.items()}
    tensors |= {"scalar": noise(()), "empty": noise((0, 2)), 'q"\\\n\u00e9': noise(1)}
    publish(client, "m", tensors)
    cli.text("export", "m", "out")
    assert_same(load_any_dtype("out"), tensors)
    header, data_start = read_header("out")
    assert data_start % 8 == 0
    assert all(header[name]["data_offsets"][0] % tensors[name].itemsize == 0 for name in tensors)
    cli.text("import", "out", "again")
    assert_same(stored(client, "again"), tensors)


@pytest.mark.parametrize("metadata", [None, {}, {"format": "pt", "\u00e9\n": 'a"\0b'}])
@pytest.mark.parametrize("tensors", [{}, LAYERS], ids=["no tensors", "tensors"])
def test_metadata_comes_back(cli, tensors, metadata):
    header = {name: entry("F32", [256], 1024 * i, 1024 * (i + 1)) for i, name in enumerate(tensors)}
    data = b"".join(array.tobytes() for array in tensors.values())
    Path("in").write_bytes(encode({"__metadata__": metadata, **header}, data))
    cli.text("import", "in", "m")
    cli.text("export", "m", "out")
    with safetensors.safe_open("out", "np") as file:
        assert file.metadata() == metadata
    assert_same(load_file("out"), tensors)


def test_the_result_and_the_choice_of_version(cli, client):
    first = publish(client, "m", LAYERS, step=-1)
    publish(client, "m", {"new": noise(1)}, step=2)
    for flags in (["--version", first], ["--step", -1]):
        result = cli.json("export", "m", "out", *flags)
        assert result.pop("duration_ns") > 0
        expected = {"name": "m", "version": first, "step": -1, "tensors": 5, "cast_tensors": 0}
        assert result == expected | {"size_bytes": 5120, "files": ["out"], "index": None}
        assert_same(load_file("out"), LAYERS)
    assert "exported 1 tensor (4 B)" in cli.text("export", "m", "out")


@pytest.fixture
def grid(client):
    """Larger than the export's chunks in both its rows and its planes, and stored in 6 boxes."""
    array = noise((3, 4, 1_100_000))
    with client.write("m") as writer:
        for row in (0, 2):
            for start, stop in ((0, 7), (7, 600_000), (600_000, 1_100_000)):
                box = array[:, row : row + 2, start:stop]
                writer.put("w", box, shape=array.shape, offset=(0, row, start))
        writer.put("other", noise(1))
    return array


def test_slices_match_numpy(cli, grid):
    slices = {
        "...": np.s_[...],
        "1:3, ::2": np.s_[1:3, ::2],
        "::-1, ::-1, ::-1": np.s_[::-1, ::-1, ::-1],
        "[-1]": np.s_[-1],
        "..., 5": np.s_[..., 5],
        "0, ..., -2:3:-7": np.s_[0, ..., -2:3:-7],
        "2, 3, -1": np.s_[2, 3, -1],
        ":, 2:2": np.s_[:, 2:2],
        "::9223372036854775807, 1": np.s_[:1, 1],
    }
    for text, region in slices.items():
        cli.text("export", "m", "out", "--tensor", "w", "--slice", text)
        assert_same(load_file("out"), {"w": np.asarray(grid[region])})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tensor", "h.0", "--slice", ":257"], "out of range"),
        (["--tensor", "h.0", "--slice", "-257"], "out of range"),
        (["--tensor", "h.0", "--slice", "0, 0"], "2 dimensions"),
        (["--tensor", "absent"], "absent"),
        (["--version", 99], "99"),
        ([], 'tensor "z" has the dtype complex128'),
        (["--tensor", "__metadata__"], '"__metadata__" has a name that safetensors reserves'),
    ],
)
@pytest.mark.parametrize("path", ["old", "new/"])
def test_a_refusal_touches_no_file(cli, client, path, flags, words):
    publish(client, "m", LAYERS | {"z": noise(1, "complex128"), "__metadata__": noise(1)})
    Path("old").write_bytes(b"old")
    assert words in cli.error("export", "m", path, *flags)
    assert snapshot() == {"old": b"old"}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_dtype_casts_only_what_can_be_cast(cli, client, dtype):
    values = np.random.default_rng(0).normal(size=2_500_001).astype(np.float32)
    castable = {name: values.astype(name) for name in ("float16", "float32")}
    castable["bfloat16"] = values.astype(ml_dtypes.bfloat16)
    others = {name: noise(3, name) for name in ("int8", "int32", "float64", "float8_e5m2")}
    publish(client, "m", others | castable)
    assert cli.json("export", "m", "out", "--dtype", dtype)["cast_tensors"] == 2
    cast = {name: array.astype(np.float32).astype(dtype) for name, array in castable.items()}
    assert_same(load_any_dtype("out"), others | cast)
    done = cli.run("export", "m", "out", "--dtype", dtype, "--tensor", "int8")
    assert "warning: --dtype casts nothing" in done.stderr


@pytest.mark.parametrize("blob", [b"", b"[]", b'{"step": 1}'])
def test_metadata_that_would_not_load_is_refused(cli, client, blob):
    with client.write("m") as writer:
        writer.put_blob("safetensors.metadata", blob)
    assert "cannot become __metadata__" in cli.error("export", "m", "out")


def test_only_regular_files_are_replaced(cli, client):
    publish(client, "m", LAYERS)
    os.mkfifo("fifo")
    Path("blob").write_bytes(b"old")
    os.symlink("blob", "link")
    assert "not a regular file" in cli.error("export", "m", "fifo")
    assert "symbolic link" in cli.error("export", "m", "link")
    assert "not to standard output" in cli.error("export", "m", "-")
    assert "No such file or directory" in cli.error("export", "m", "absent/out")
    assert "Not a directory" in cli.error("export", "m", "blob/")
    assert stat.S_ISFIFO(os.lstat("fifo").st_mode)
    assert snapshot() == {"fifo": False, "blob": b"old", "link": b"old"}


def test_permissions_follow_the_umask_or_the_old_file(cli, client):
    publish(client, "m", LAYERS)
    cli.run("export", "m", "out", umask=0o027)
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o640
    os.chmod("out", 0o600)
    cli.text("export", "m", "out")
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o600


@pytest.mark.parametrize("flags", [["old"], [".", "--max-shard-size", "2KiB"], ["new/"]])
def test_a_failed_write_leaves_what_was_there(cli, client, flags):
    publish(client, "m", LAYERS | {"last": noise(10_000)})
    Path("old").write_bytes(b"old")
    save_sharded(".")
    before = snapshot()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "File too large" in cli.error("export", "m", *flags, preexec_fn=limit_file_size)
    assert snapshot() == before


@pytest.fixture
def unshare():
    """What to put before a command that mounts something for itself alone."""
    command = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*command, "mount", "-t", "tmpfs", "small", "."]).returncode != 0:
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("may not mount a tmpfs")
    return command


@pytest.mark.native_only
def test_a_named_temporary_file_where_a_nameless_one_cannot_be(cli, client, unshare):
    publish(client, "m", LAYERS)
    script = 'mount -t tmpfs none /proc && ulimit -f "$0" && exec "$@"'
    without_proc = [*unshare, "sh", "-c", script]
    assert "File too large" in cli.error("export", "m", "out", wrapper=[*without_proc, "1"])
    assert os.listdir() == []
    cli.run("export", "m", "out", wrapper=[*without_proc, "unlimited"])
    assert os.listdir() == ["out"]
    assert_same(load_file("out"), LAYERS)


def test_a_tensor_may_have_the_name_of_the_metadata_blob(cli):
    tensors = {"safetensors.metadata": noise(2)}
    save_file(tensors, "in", metadata={"format": "pt"})
    cli.text("import", "in", "m")
    cli.text("export", "m", "out")
    assert_same(load_file("out"), tensors)
    assert read_header("out")[0]["__metadata__"] == {"format": "pt"}


def test_a_full_disk(cli, client, unshare):
    publish(client, "m", {"w": noise(2**20)})
    os.mkdir("d")
    script = (
        'mount -t tmpfs -o size=1m small d && echo old >d/out && ! "$@" && ls -A d && cat d/out'
    )
    done = cli.run("export", "m", "d/out", wrapper=[*unshare, "sh", "-c", script, "sh"])
    assert "No space left on device" in done.stderr
    assert done.stdout == "out\nold\n"


@pytest.mark.parametrize(
    ("path", "index", "stem"),
    [
        ("c/", f"c/{INDEX}", "c/model"),
        ("c", f"c/{INDEX}", "c/model"),
        ("x.safetensors", "x.safetensors.index.json", "x"),
        ("x.safetensors.index.json", "x.safetensors.index.json", "x"),
    ],
)
def test_a_sharded_checkpoint(cli, client, path, index, stem):
    tensors = LAYERS | {"oversize": noise(1000), "empty": noise(0)}
    publish(client, "m", tensors)
    result = cli.json("export", "m", path, "--max-shard-size", "2KiB")
    assert result["index"] == index
    assert result["files"] == [f"{stem}-0000{part}-of-00004.safetensors" for part in (1, 2, 3, 4)]
    assert [len(load_file(file)) for file in result["files"]] == [2, 2, 1, 2]
    assert json.loads(Path(index).read_text())["metadata"] == {"total_size": 9120}
    assert_same(load_sharded(index), tensors)
    cli.text("import", Path(index).parent, "again")
    assert_same(stored(client, "again"), tensors)


@pytest.mark.parametrize("path", [".", INDEX])
def test_a_folder_or_an_index_needs_no_flag(cli, client, path):
    publish(client, "m", LAYERS)
    cli.text("export", "m", path)
    assert sorted(os.listdir()) == ["model-00001-of-00001.safetensors", INDEX]


def test_replacing_a_checkpoint_removes_only_its_parts(cli, client):
    save_sharded(".")
    index = json.loads(Path(INDEX).read_text())
    index["weight_map"]["foreign"] = "vision-00001-of-00001.safetensors"
    Path(INDEX).write_text(json.dumps(index))
    others = {"config.json", "vision-00001-of-00001.safetensors", "model-9-of-9.safetensors"}
    for name in others:
        Path(name).touch()
    for seed, stem in enumerate(["model.r2", "model", "model.r2"]):
        tensors = {name: noise(256, seed=seed) for name in LAYERS}
        publish(client, "m", tensors)
        files = cli.json("export", "m", ".", "--max-shard-size", "2KiB")["files"]
        assert files[0] == f"{stem}-00001-of-00003.safetensors"
        assert set(os.listdir()) == {INDEX, *files, *others}
        assert_same(load_sharded(INDEX), tensors)


def test_parts_are_not_hidden_behind_an_older_single_file(cli, client):
    publish(client, "m", LAYERS)
    Path("model.safetensors").write_bytes(b"old")
    assert "model.safetensors exists" in cli.error("export", "m", ".")
    assert snapshot() == {"model.safetensors": b"old"}
