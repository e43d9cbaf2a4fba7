"""What would stop the next start is a fault. tarenad itself is the judge of that."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_driver import HANG_GUARD_S, Cli
from doctor_support import apart, assert_finds, examine, settings

from tarena._programs import path_of

ALONE = Cli()


def refusal_of(arguments):
    done = subprocess.run(
        [path_of("tarenad"), *arguments, "--exit-with-parent"],
        capture_output=True,
        text=True,
        timeout=HANG_GUARD_S,
        check=False,
    )
    assert done.returncode == 1
    return done.stderr


def settings_of(service, **changes):
    values = {"socket": service.socket, "arena": "16MiB", "arena_dir": service.state_dir.parent}
    values |= {"state_dir": service.state_dir, "spill_dir": service.spill_dir}
    return settings(**values | changes)


@pytest.mark.parametrize("change", [{"arena": "32M"}, {"arena": "8M"}, {"huge_pages": "on"}])
def test_an_arena_with_data_cannot_change(service, change):
    def check(**changes):
        return examine(ALONE, *settings_of(service, **changes))["arena"]

    assert_finds(check(**change), "ok", "empty")
    with service.connect() as client:
        client.put("w", np.ones(1))
    assert_finds(check(), "ok", "a restart would keep it")
    assert_finds(check(**change), "fault", "has 16 MiB on tmpfs", "--destroy")
    service.stop()
    assert_finds(check(), "ok", "is kept")
    fix = assert_finds(check(**change), "fault", "has 16 MiB on tmpfs")
    assert "surviving arena" in refusal_of(settings_of(service, **change))
    subprocess.run([path_of("tarenad"), *shlex.split(fix, comments=True)[1:]], check=True)
    assert_finds(check(arena="32M"), "ok", "fits")


def test_the_command_to_destroy_names_the_socket_that_was_examined(service):
    checks = examine(ALONE, *settings(socket="another"), "--socket", service.socket)
    assert f"--socket {service.socket} --destroy" in checks["huge-pages"][-1]["fix"]


@pytest.mark.parametrize(
    ("values", "check", "words"),
    [
        ({"arena": "100T"}, "arena", "does not fit"),
        ({"arena_dir": "/proc/sys"}, "arena", "neither hugetlbfs nor tmpfs"),
        ({"numa": 999}, "settings", "my settings:4: numa: NUMA"),
        ({"cores": 1000}, "settings", "my settings:4: cores: core 1000 does not exist"),
    ],
)
def test_a_setting_that_this_machine_cannot_meet(values, check, words):
    arguments = settings(**{"socket": "sock", "arena": "16M", "huge_pages": "off"} | values)
    assert_finds(examine(ALONE, *arguments)[check], "fault", words)
    assert "tarenad: error: " in refusal_of(arguments)


def test_a_socket_that_cannot_be_made():
    Path("closed").mkdir(0o555)
    wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    checks = examine(ALONE, *settings(socket="closed/sock"), wrapper=wrapper)
    assert_finds(checks["daemon"][1:], "fault", "cannot make the socket in closed")


def with_folders(*folders, **values):
    arguments = settings(socket="sock", arena="16M", huge_pages="off", **values)
    with Path(arguments[1]).open("a") as file:
        file.writelines(f"spill-dir = {folder}\n" for folder in folders)
    return arguments


def test_a_spill_folder_is_one_daemons_and_is_given_once(service):
    Path("own").mkdir()
    for folders, words in ((["own", "./own"], "twice"), ([service.spill_dir], "in use")):
        arguments = with_folders(*folders)
        assert_finds(examine(ALONE, *arguments)["spill"][-1:], "fault", words)
        assert "tarenad: error: " in refusal_of(arguments)


def test_spill_folders_on_one_file_system_share_its_room():
    def statuses(size):
        wrapper = apart("mkdir -p disk && mount -t tmpfs -o size=100m none disk")
        arguments = with_folders("disk/a", "disk/b", spill_size=size)
        return {each["status"] for each in examine(ALONE, *arguments, wrapper=wrapper)["spill"]}

    assert "fault" in statuses("160M")
    assert "fault" not in statuses("80M")
