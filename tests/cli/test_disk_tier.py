"""The commands on a daemon that spills and persists."""

import re

import numpy as np
import pytest
from checkpoint_files import noise
from cli_driver import Cli
from safetensors.numpy import load_file, save_file


@pytest.fixture
def cli(service):
    return Cli(service.socket)


def column(table, heading):
    headings, *rows = (re.split(r"  +", line.strip()) for line in table.splitlines())
    return [row[headings.index(heading)] for row in rows]


def test_persist_and_how_it_shows(cli, service):
    with service.connect() as client:
        first, _, third = (client.put("w", noise(4), keep=3, keep_persisted=2) for _ in range(3))
    assert cli.text("persist", "w").startswith(f'persisted version {third} of "w" in ')
    report = cli.json("persist", "w", "--version", first)
    assert report.pop("duration_ns") > 0
    assert report == {"name": "w", "version": first}
    assert "absent" in cli.error("persist", "absent")

    (listed,) = cli.json("ls")["sets"]
    assert (listed["versions"], listed["persisted"], listed["keep_persisted"]) == (3, 2, 2)
    assert column(cli.text("ls"), "PERSISTED") == ["2"]
    assert [each["persisted"] for each in cli.json("show", "w")["versions"]] == [True, False, True]
    assert column(cli.text("show", "w").split("\n\n")[0], "PERSISTED") == ["yes", "no", "yes"]

    for tier in ("arena+disk", "disk"):
        assert column(cli.text("show", "w", "w").split("\n\n")[-1], "TIER") == [tier]
        (shard,) = cli.json("show", "w", "w")["shards"]
        assert (shard["in_arena"], shard["on_disk"]) == (tier != "disk", True)
        service.reboot()


def test_stats_show_spill_and_the_journal(cli, service):
    with service.connect() as client:
        client.put("w", np.zeros(2**20, np.uint8), persist=True)
    spill = cli.json("stats")["spill"]
    summary = cli.text("stats").split("\n\n")[0]
    lines = dict(re.split(r"  +", line) for line in summary.splitlines())
    assert re.fullmatch(r"1 MiB \(2%\) of 6\S+ MiB in 1 folder; .* for reads", lines["spill"])
    assert re.fullmatch(r"1 MiB in \d+ writes? \(0 failed\), .*, 0 B evicted", lines["disk"])
    assert lines["engine"].startswith(spill["engine"])
    assert lines.get("slower", "") == spill["slower_because"]
    assert "compaction" in lines["journal"]
    assert "(1 persisted," in lines["catalog"]


def test_a_file_larger_than_the_arena_survives_a_reboot(cli, service):
    tensors = {"large": np.arange(5 << 20, dtype=np.int32), "medium": noise(2**18), "s": noise(3)}
    save_file(tensors, "in.safetensors")
    cli.text("import", "in.safetensors", "w", "--persist", "--keep-persisted", 3)
    service.reboot()
    assert cli.json("ls")["sets"][0]["keep_persisted"] == 3
    cli.text("export", "w", "out.safetensors")
    exported = load_file("out.safetensors")
    assert exported.keys() == tensors.keys()
    assert all(exported[name].tobytes() == tensors[name].tobytes() for name in tensors)


def test_persist_needs_a_spill_folder(server, client):
    client.put("w", noise(4))
    assert "--spill-dir" in Cli(server.socket).error("persist", "w")
