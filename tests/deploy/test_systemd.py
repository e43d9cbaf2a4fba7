"""The installed units under a real systemd."""

import contextlib
import json
import os
import signal
import tempfile

import numpy as np
import pytest
from deploy_support import CONFIG_FOLDER, Machine, freeze_poller
from system_support import MIB, WEIGHT, meminfo, needs_root, overwrite_free_bytes, wait_until

pytestmark = [needs_root, pytest.mark.native_only]

ERROR, WARNING, INFO = 3, 4, 6
DROP_INS = "/usr/local/share/tarena/drop-ins"
SPILL = "spill-size = 64MiB\nspill-dir = "


@pytest.fixture(scope="module")
def machine(installed):
    with (
        tempfile.TemporaryDirectory(prefix="tarena-test-") as root,
        contextlib.closing(Machine(installed, root)) as machine,
    ):
        machine.await_boot()
        machine.write(
            f"{CONFIG_FOLDER}/tarena.conf", settings(machine, SPILL + "/var/lib/tarena/spill")
        )
        machine.systemctl("enable", "--now", "tarena")
        yield machine


def settings(machine, more=""):
    """The default file, with a small arena and more lines."""
    default = machine.path("/usr/local/share/tarena/tarena.conf").read_text()
    return default.replace("arena = 1GiB", "arena = 16MiB") + more + "\n"


@pytest.fixture
def instance(machine):
    """Sets up tarena@NAME, gives its unit, and stops it afterwards."""
    units = []

    def set_up(name, more="", drop_in=None):
        units.append(f"tarena@{name}.service")
        machine.write(f"{CONFIG_FOLDER}/{name}.conf", settings(machine, more))
        if drop_in:
            machine.write(f"/etc/systemd/system/{units[-1]}.d/test.conf", drop_in)
            machine.systemctl("daemon-reload")
        return units[-1]

    yield set_up
    machine.systemctl("stop", *units)


@contextlib.contextmanager
def surviving_client(machine, folder="tarena"):
    """Expects the block to replace the daemon, and an attached client to lose nothing."""
    with machine.connect(folder) as client:
        version = client.put("kept", WEIGHT)
        client.put("viewed", WEIGHT + 1)
        view = client.view("viewed")
        client.delete("viewed")
        before = client.stats()["pid"]
        yield
        assert np.array_equal(client.get("kept"), WEIGHT)
        assert client.versions("kept")[-1] == version
        assert client.stats()["pid"] != before
        overwrite_free_bytes(client)
        assert np.array_equal(view, WEIGHT + 1)
        assert client.put("kept", WEIGHT) > version


def findings(machine, *arguments):
    done = machine.run("tarena", "doctor", "--json", "--timeout=60", *arguments, status=None)
    return {finding["check"]: finding for finding in json.loads(done.stdout)["findings"]}


def follow_doctor(machine, name, check, words):
    """Expects a fault of that instance, and runs the command that is given for it."""
    socket = f"--socket=/run/tarena-{name}/tarena.sock"
    finding = findings(machine, socket)[check]
    assert (finding["status"], words in finding["finding"]) == ("fault", True), finding
    machine.run("bash", "-c", finding["fix"].replace("sudo ", ""))
    return findings(machine, socket)[check]


def test_it_serves_once_started_and_has_no_privilege(machine):
    assert machine.run("tarena", "health", "--timeout=60").stdout.startswith("ok: ")
    assert machine.show("tarena", "StatusText").startswith("Serving 16 MiB on /run/tarena/")
    status = machine.path(f"/proc/{machine.show('tarena', 'MainPID')}/status").read_text()
    uid = machine.run("id", "-u", "tarena").stdout.strip()
    for line in (f"Uid:\t{uid}\t", f"CapBnd:\t{0:016}", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert machine.show("tarena", "LimitMEMLOCK") == "infinity"
    found = findings(machine)
    assert found["settings"]["finding"] == f"{CONFIG_FOLDER}/tarena.conf is valid"
    assert (found["daemon"]["status"], found["io_uring"]["status"]) == ("ok", "ok")


def test_the_sandbox_leaves_it_io_uring_and_its_clients_names(machine):
    stats = json.loads(machine.run("tarena", "stats", "--json").stdout)
    assert stats["spill"]["engine"] == "io_uring"
    assert "tarena" in [client["command"] for client in stats["clients"]]
    tensor = np.arange(6 * MIB, dtype=np.int32)
    with machine.connect() as client:
        client.put("large", tensor)
        client.persist("large")
        assert np.array_equal(client.get("large"), tensor)
        client.delete("large")


def test_the_arena_is_on_its_own_hugetlbfs(machine):
    mount = machine.run("findmnt", "--noheadings", "--output=FSTYPE", "/run/tarenad/hugepages")
    assert mount.stdout == "hugetlbfs\n"
    if meminfo("HugePages_Free") * meminfo("Hugepagesize") < 64 * MIB:
        pytest.skip("needs free huge pages")
    with machine.connect() as client:
        assert client.stats()["arena"]["backing"] == "hugetlbfs"
    assert list(machine.path("/run/tarenad/hugepages").glob("*/tarena.arena"))


def test_verify_finds_nothing(machine, instance):
    drop_ins = [path.read_text() for path in machine.path(DROP_INS).iterdir()]
    units = ["tarena.service", "tarena@plain.service", "run-tarenad-hugepages.mount"]
    done = machine.run("systemd-analyze", "verify", *units, instance("all", "", "".join(drop_ins)))
    assert done.stdout + done.stderr == ""


def test_its_groups_decide_who_may_do_what(machine):
    def tarena_as(group, *command, status):
        user = ["setpriv", "--reuid=61001", "--regid=61001", f"--groups={group}"]
        return machine.run(*user, "tarena", *command, status=status)

    with machine.connect() as client:
        client.put("guarded", WEIGHT)
        assert "may not attach" in tarena_as(61001, "ls", status=1).stderr
        assert "guarded" in tarena_as("tarena-readers", "ls", status=0).stdout
        assert "may only read" in tarena_as("tarena-readers", "rm", "guarded", status=1).stderr
        assert client.exists("guarded")
        tarena_as("tarena-writers", "rm", "guarded", status=0)
        assert not client.exists("guarded")


def test_a_restart_keeps_the_arena_the_clients_and_the_sockets_folder(machine):
    folder = machine.path("/run/tarena").stat().st_ino
    with surviving_client(machine):
        machine.systemctl("restart", "tarena")
    assert machine.path("/run/tarena").stat().st_ino == folder
    assert any("adopted the arena" in text for _, text in machine.journal("tarena"))


def test_it_comes_back_after_kill_9(machine):
    with surviving_client(machine):
        pid = machine.pid("tarena")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
    assert machine.show("tarena", "NRestarts") == "1"


def test_the_watchdog_replaces_a_daemon_whose_poller_hangs(machine, instance):
    unit = instance("watched", drop_in="[Service]\nWatchdogSec=2\nLimitCORE=0\n")
    machine.systemctl("start", unit)
    started = machine.show(unit, "WatchdogTimestampMonotonic")
    wait_until(lambda: machine.show(unit, "WatchdogTimestampMonotonic") != started)
    assert machine.show(unit, "NRestarts") == "0"
    with surviving_client(machine, "tarena-watched"):
        pid = machine.pid(unit)
        freeze_poller(pid)
        wait_until(lambda: os.waitpid(pid, os.WNOHANG)[0] == pid)
    assert any("Failed with result 'watchdog'" in text for _, text in machine.journal(unit))


def test_doctor_sees_a_changed_size_and_destroys_only_that_instances_arena(machine, instance):
    unit = instance("resized", "huge-pages = off")
    machine.systemctl("start", unit)
    with machine.connect() as first, machine.connect("tarena-resized") as second:
        first.put("safe", WEIGHT)
        second.put("doomed", WEIGHT)
    file = f"{CONFIG_FOLDER}/resized.conf"
    machine.run("sed", "-i", "s/^arena = .*/arena = 32MiB/", file)
    assert findings(machine, "--config", file)["arena"]["status"] == "fault"
    machine.systemctl("stop", unit, "tarena")
    finding = findings(machine, "--config", file)["arena"]
    as_its_user = "setpriv --reuid=tarena --regid=tarena --clear-groups"
    machine.run("bash", "-c", finding["fix"].replace("sudo -u tarena", as_its_user))
    machine.systemctl("start", unit, "tarena")
    with machine.connect() as first, machine.connect("tarena-resized") as second:
        assert (first.exists("safe"), second.keys()) == (True, [])
        assert second.stats()["arena"]["size_bytes"] == 32 << 20


def test_a_second_instance_is_a_store_of_its_own_and_can_be_destroyed(machine, instance):
    unit = instance("second", "huge-pages = off")
    machine.systemctl("start", unit)
    with machine.connect() as first, machine.connect("tarena-second") as second:
        first.put("first", WEIGHT)
        second.put("second", WEIGHT)
        assert second.keys() == ["second"]
        assert not first.exists("second")
    with surviving_client(machine, "tarena-second"):
        machine.systemctl("stop", unit)
        machine.systemctl("start", unit)

    machine.systemctl("stop", unit)
    assert list(machine.path("/dev/shm").glob("*/tarena.arena"))
    command = machine.show(unit, "ExecStart").partition("argv[]=")[2].partition(" ;")[0].split()
    machine.run(
        "setpriv", "--reuid=tarena", "--regid=tarena", "--clear-groups", *command, "--destroy"
    )
    machine.systemctl("start", unit)
    with machine.connect() as first, machine.connect("tarena-second") as second:
        assert second.keys() == []
        assert first.exists("first")


def test_lines_have_priorities_in_the_journal(machine, instance):
    unit = instance("slow", "arena-dir = /dev/shm/slow")
    machine.systemctl("start", unit)
    starts = {(priority, text[:20]) for priority, text in machine.journal(unit)}
    assert starts >= {(WARNING, "warning: the arena i"), (INFO, "serving 16 MiB on /r")}


def test_a_mistake_in_the_configuration_is_named_and_not_retried(machine, instance):
    unit = instance("typo", "spil-dir = /mnt")
    machine.run("systemctl", "start", unit, status=1)
    assert (machine.show(unit, "ActiveState"), machine.show(unit, "NRestarts")) == ("failed", "0")
    line = settings(machine).count("\n")
    cause = f'typo.conf:{line}: unknown key "spil-dir"; did you mean "spill-dir"?'
    # The journal cannot tell the unit of a process that has gone by the time that it looks.
    machine.run("journalctl", "--sync")
    assert cause in machine.run("journalctl", "-t", "tarenad", "-p", ERROR).stdout


def test_a_spill_folder_elsewhere_needs_the_drop_in_that_the_error_names(machine, instance):
    machine.run("install", "-d", "-o", "tarena", "/mnt/nvme")
    unit = instance("nvme", SPILL + "/mnt/nvme", "[Service]\nRestart=no\n")
    machine.run("systemctl", "start", unit, status=1)
    machine.run("journalctl", "--sync")
    assert "ReadWritePaths=" in machine.run("journalctl", "-t", "tarenad", "-p", ERROR).stdout
    assert follow_doctor(machine, "nvme", "spill", "sandbox")["status"] != "fault"
    machine.systemctl("start", unit)
    assert list(machine.path("/mnt/nvme").iterdir())


@pytest.mark.parametrize(
    ("name", "nic", "driver"),
    [
        ("kernel", "kernel", "kernel"),
        ("af-packet", "net_af_packet0,iface=packet0", "net_af_packet"),
        ("af-xdp", "net_af_xdp0,iface=xdp0", "net_af_xdp"),
    ],
)
def test_a_port_opens_in_the_sandbox_and_without_etcd_it_is_degraded(
    machine, instance, name, nic, driver
):
    address = "127.0.0.1"
    if interface := nic.partition("iface=")[2]:
        machine.run("ip", "link", "add", interface, "up", "type", "veth", "peer", f"{interface}p")
        machine.run("ip", "link", "set", f"{interface}p", "up")
        address = "10.0.0.1"
    key = f"{CONFIG_FOLDER}/cluster.key"
    machine.run("install", "-m", "640", "-g", "tarena", "/etc/machine-id", key)
    cluster = f"etcd = http://127.0.0.1:2379\ncluster-key = cluster.key\nhost-name = {name}\n"
    unit = instance(name, f"{cluster}nic = {nic}\naddress = {address}")
    if interface:
        assert follow_doctor(machine, name, "port", "capabilities")["status"] == "ok"
    machine.systemctl("start", unit)

    tarena = ["tarena", "--socket", f"/run/tarena-{name}/tarena.sock", "--json"]
    assert json.loads(machine.run(*tarena, "peers").stdout)["nic"] == driver
    health = json.loads(machine.run(*tarena, "health", "--timeout=60").stdout)
    assert health["status"] == "degraded"
    assert (
        "etcd is offline"
        in machine.run(*tarena, "health", "--strict", "--timeout=60", status=1).stderr
    )
