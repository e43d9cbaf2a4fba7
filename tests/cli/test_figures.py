"""stats and clients: latencies, the map, and who keeps what."""

import gc
import os
import re
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from cli_driver import HOSTILE, HOSTILE_SHOWN, Cli
from plan_support import make, save, table

import tarena

MIB = 1 << 20


def holdings(entry):
    return {
        (holding["kind"], holding["set"], holding["version"]): (
            holding["count"],
            holding["size_bytes"],
        )
        for holding in entry["holdings"]
    }


def test_requests_are_counted_and_timed_by_kind(cli, client):
    client.put("w", np.arange(8))
    for _ in range(3000):
        client.get("w", out=np.empty(8, np.int64))
    for _ in range(3):
        with pytest.raises(tarena.NotFoundError):
            client.delete("absent")
    with pytest.raises(TimeoutError):
        client.read("absent", timeout=0.02)
    stats = cli.json("stats")
    kinds = stats["requests"]
    assert sum(kind["count"] for kind in kinds.values()) == stats["traffic"]["requests"]
    assert sum(kind["failed"] for kind in kinds.values()) == stats["traffic"]["failed_requests"]
    assert (kinds["delete"]["count"], kinds["delete"]["failed"]) == (3, 3)
    assert kinds["read"]["max_ns"] > 19e6, "a wait is part of the time"
    assert (kinds["persist"]["p99_ns"], kinds["persist"]["histogram"]) == (0, [])
    get = kinds["get"]
    assert get["count"] == 3000
    assert 3000 - 512 <= sum(count for _, count in get["histogram"]) <= 3000
    times = np.repeat(*np.array(get["histogram"]).T)
    for key, share in {"p50_ns": 0.5, "p90_ns": 0.9, "p99_ns": 0.99, "p999_ns": 0.999}.items():
        assert get[key] == min(np.quantile(times, share, method="inverted_cdf"), get["max_ns"])
    assert re.search(r"^get +3,000 +0( +[\d.]+ [num]?s){5}$", cli.text("stats"), re.MULTILINE)

    poller = stats["poller"]
    assert min(poller["working_ns"], poller["asleep_ns"]) > 0
    assert poller["working_ns"] + poller["asleep_ns"] <= stats["uptime_ns"]
    assert 0 <= poller["load"] <= 1


def test_the_map_and_the_fragmentation_follow_the_blocks(cli, client):
    assert client.stats()["arena"]["fragmentation"] == 0
    buffers = [client.empty(16 * MIB, np.uint8) for _ in range(3)]
    del buffers[1]
    stats = client.stats()
    assert (stats["arena"]["free_blocks"], stats["arena"]["fragmentation"]) == (2, 0.5)
    cell = MIB // 4
    assert stats["map"] == {"cell_bytes": cell, "taken_bytes": ([cell] * 64 + [0] * 64) * 2}
    assert "32 MiB in 2 blocks, the largest 16 MiB; 50% fragmented" in cli.text("stats")
    frame = cli.text("top", "--frames", 1, "--interval", 0.1)
    assert re.findall(r"[#.]{64}", frame) == ["#" * 64, "." * 64] * 2


def test_clients_says_who_keeps_what(cli, client, server):
    old = client.put("policy", np.zeros(MIB, np.uint8))
    with client.read("policy") as reader:
        views = [reader.view("policy") for _ in range(500)]
    client.delete("policy")
    new = client.put("policy", np.zeros(64, np.uint8))
    with (
        tarena.connect(server.socket) as other,
        other.read("policy"),
        other.write("next") as writer,
    ):
        views += [other.empty(4096, np.uint8), writer.reserve("t", (128,), np.uint8)]
        first, second, own = cli.json("clients")["clients"]
        assert (first["pid"], first["pinned_bytes"]) == (os.getpid(), MIB)
        assert holdings(first) == {("view", "policy", old): (500, MIB)}
        assert holdings(second) == {
            ("hold", "policy", new): (1, 64),
            ("write", "next", None): (1, 128),
            ("buffer", None, None): (1, 4096),
            ("reservation", None, None): (1, 128),
        }
        assert (second["pinned_bytes"], second["requests"]) == (4096 + 128, 4)
        assert (own["command"], own["holdings"]) == ("tarena", [])

        (only,) = cli.json("clients", "next")["clients"]
        assert list(holdings(only)) == [("write", "next", None)]
        assert re.search(rf" view +500 +1 MiB +{old} +policy\n", cli.text("clients", "policy"))
        assert cli.text("clients", "nex") == 'no client is known to have anything of "nex" open\n'


def test_pins_from_before_a_restart_are_listed(service):
    with service.connect() as client:
        buffer = client.empty(4096, np.uint8)
        service.restart()
        lost = Cli(service.socket).json("clients")["clients"][0]
        assert (lost["pid"], lost["attached"]) == (os.getpid(), False)
        assert holdings(lost) == {("inherited", None, None): (1, buffer.nbytes)}
        assert (lost["inherited"], lost["command"], lost["role"]) == (True, "?", "?")

        again, pins = sorted(client.stats()["clients"], key=lambda each: each["inherited"])
        assert (pins["command"], pins["role"]) == (again["command"], "writer")
        cli = Cli(service.socket)
        assert re.search(r" writer +inherited ", cli.text("clients"))
        assert 'tarena_clients{state="inherited"} 1\n' in cli.text("metrics")
        assert "pins of 4 KiB are from before a restart" in cli.run("clients", "policy").stderr


def test_a_long_answer_is_whole_while_clients_and_tables_come_and_go(server, client):
    names = [f"{number:0200}" for number in range(60)]
    for name in names:
        client.put(name, np.zeros(8))
    for number in range(40):
        client.create_table(f"t{number}", 4, 4)

    def churn():
        for number in range(25):
            with tarena.connect(server.socket) as passing, ExitStack() as stack:
                passing.create_table(f"passing{number}", 4, 4)
                for name in names:
                    stack.enter_context(passing.read(name))
                passing.delete_table(f"passing{number}")

    with ExitStack() as stack:
        stayers = [stack.enter_context(tarena.connect(server.socket)) for _ in range(3)]
        for name in names:
            stack.enter_context(stayers[1].read(name))
        threads = [threading.Thread(target=churn)]
        threads[0].start()
        while True:
            stats = client.stats()
            assert sum(stats["arena"]["split"].values()) == stats["arena"]["size_bytes"]
            assert stats["tables"]["count"] in (40, 41)
            assert [holding["set"] for holding in stats["clients"][2]["holdings"]] == names
            if not threads[0].is_alive():
                break


def test_rows_of_a_deleted_table_stay_counted(service):
    with service.connect() as client:
        client.create_table("t", 4096, 16, load_factor=0.25).gather(np.arange(10))
        client.delete_table("t")
        gc.collect()
        tables = client.stats()["tables"]
        assert (tables["hits"] + tables["misses"], tables["arena_bytes"]) == (10, 0)


@pytest.fixture
def hostile_client(service):
    comm = Path("/proc/self/comm")
    before = comm.read_bytes().rstrip(b"\n")
    comm.write_bytes(b'\x1b[2J"\\\xff\xe2\x80\xae\x7f')
    try:
        client = service.connect()
    finally:
        comm.write_bytes(before)
    with client:
        yield client


def test_names_stay_text_in_every_command(service, hostile_client):
    cli = Cli(service.socket)
    with hostile_client.write(HOSTILE, run=HOSTILE) as writer:
        writer.put(HOSTILE, np.zeros(8))
    spec = {"hosts": "live", "tables": [table(HOSTILE)]}
    make(cli, spec, f"store:{HOSTILE}")
    make(cli, {**spec, "tables": [table(HOSTILE, rows=7), table()]}, "other.json")
    with hostile_client.read(HOSTILE) as reader:
        view = reader.view(HOSTILE)
        process, name = r'\x1b[2J"\?\u202e\x7f', HOSTILE_SHOWN
        for arguments, shown in [
            (["stats"], process),
            (["clients"], process),
            (["clients", HOSTILE], name),
            (["top", "--frames", 1, "--interval", 0.1], process),
            (["metrics"], r'command="\\x1b[2J\"\\?\\u202e\\x7f"} 64'),
            (["metrics"], 'set="' + name.replace("\\", "\\\\") + '"} 64'),
            (["plan", "make", save("spec.json", spec)], name),
            (["plan", "show", f"store:{HOSTILE}"], name),
            (["plan", "ls"], name),
            (["plan", "diff", f"store:{HOSTILE}", "other.json"], name),
            (["plan", "apply", f"store:{HOSTILE}"], "created 1 table"),
            (["ls"], name),
            (["ls", "--names"], name),
            (["show", HOSTILE, "--shards"], name),
            (["export", HOSTILE, HOSTILE], name),
            (["import", HOSTILE, HOSTILE], name),
            (["doctor", "--socket", HOSTILE], name),
            (["rm", "--table", HOSTILE], name),
        ]:
            text = cli.text(*arguments)
            assert shown in text, arguments
            assert text.replace("\n", "").isprintable(), arguments
        line = cli.text("clients", "--json")
        assert line[:-1].isascii()
        assert line[:-1].isprintable()
        entry = cli.json("clients")["clients"][0]
        assert (entry["command"], entry["holdings"][0]["set"]) == ('\x1b[2J"\\?\u202e\x7f', HOSTILE)
    del view
