"""What happens while a transfer runs: the progress bar, signals, and files that change."""

import os
import re
import signal
from pathlib import Path

import pytest
from checkpoint_files import assert_same, noise, publish, save_sharded, snapshot, stored
from cli_driver import wait_until
from safetensors.numpy import load_file, save_file

TENSORS = {"a": noise(2**20), "b": noise(2**20, seed=1)}
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_a_terminal_gets_a_progress_bar(paused, columns):
    save_file(TENSORS, "m")
    for command in ("import", "export"):
        status, stdout, shown = paused(command, "m", "m", columns=columns).finish()
        assert status == 0
        assert stdout.startswith(f"{command}ed 2 tensors (8 MiB)")
        _, first, *_, last, wipe, rest = shown.split("\r")
        assert first.startswith(f"{command}   0%")
        assert (wipe.strip(), rest) == ("", "")
        assert len(last) <= len(wipe) < columns
        if columns >= 80:
            assert re.fullmatch(rf"{command} 100% \[#+\] 8 MiB of 8 MiB, [\d.]+ \w*B/s *", last)


@pytest.mark.parametrize("number", SIGNALS)
def test_an_interrupted_import_publishes_nothing(paused, client, number):
    version = publish(client, "m", {"old": noise(1)})
    save_file(TENSORS, "m")
    run = paused("import", "m", "m")
    run.advance_into_the_file()
    run.process.send_signal(number)
    status, stdout, shown = run.finish()
    assert (status, stdout) == (-number, "")
    assert number == signal.SIGKILL or shown.endswith("\rtarena: error: interrupted\r\n")
    wait_until(lambda: client.stats()["catalog"]["pending"] == 0)
    assert client.versions("m") == [version]


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("flags", [["old"], [".", "--max-shard-size", "3MB"]])
def test_an_interrupted_export_leaves_what_was_there(paused, client, flags, number):
    publish(client, "m", TENSORS)
    Path("old").write_bytes(b"old")
    save_sharded(".", parts=2)
    before = snapshot()
    run = paused("export", "m", *flags)
    run.advance_into_the_file()
    run.process.send_signal(number)
    assert run.finish()[:2] == (-number, "")
    assert snapshot() == before


def test_a_file_that_shrinks_while_it_is_read(paused, client):
    save_file(TENSORS, "m")
    run = paused("import", "m", "m")
    run.advance_into_the_file()
    os.truncate("m", 5 * 2**20)
    status, _, shown = run.finish()
    assert status == 1
    assert re.search("m (shrank|changed) while it was read", shown)
    assert client.keys() == []


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_is_saved_again_after_the_check(paused, client, in_place):
    save_file(TENSORS, "m")
    os.utime("m", (1, 1))
    save_file({"a": TENSORS["b"], "b": TENSORS["a"]}, "next")
    run = paused("import", "m", "m")
    if in_place:
        run.advance_into_the_file()
        with open("m", "r+b") as file:
            file.write(Path("next").read_bytes())
    else:
        os.replace("next", "m")
    status, _, shown = run.finish()
    assert status == 1
    assert "m changed while it was read" in shown
    assert client.keys() == []


def test_readers_see_no_part_of_an_import(paused, client):
    tensors = save_sharded(".")
    run = paused("import", ".", "m")
    assert client.stats()["catalog"]["pending"] == 1
    assert not client.exists("m")
    assert run.finish()[0] == 0
    assert_same(stored(client, "m"), tensors)


def test_an_export_keeps_its_version_when_the_set_is_removed(paused, client):
    publish(client, "m", TENSORS)
    run = paused("export", "m", "out")
    client.delete("m")
    publish(client, "m", {"a": noise(2**20, seed=9)})
    assert run.finish()[0] == 0
    assert_same(load_file("out"), TENSORS)


def test_parts_are_taken_back_if_one_name_was_taken_meanwhile(paused, client):
    publish(client, "m", TENSORS)
    run = paused("export", "m", ".", "--max-shard-size", "3MB")
    run.advance_into_the_file()
    Path("model-00002-of-00002.safetensors").write_bytes(b"someone else's")
    status, _, shown = run.finish()
    assert status == 1
    assert "File exists" in shown
    assert snapshot() == {"model-00002-of-00002.safetensors": b"someone else's"}
