"""No room on disk: the error comes at once, old data stays readable, and room ends the trouble."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest
from checked_store import ARENA_ROWS
from fault_sweep import check_and_go_on, restart
from system_support import raises

import tarena

ROWS = ARENA_ROWS // 4


@contextlib.contextmanager
def small_file_system(daemon, folder, size):
    """Mounts it over the folder for this daemon alone, and gives the path by which we reach it."""
    folder.mkdir(exist_ok=True)
    script = 'mount -t tmpfs -o "size=$1,mode=700" none "$2" && echo && exec cat'
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"]
    with subprocess.Popen(
        [*command, size, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs root with CAP_SYS_ADMIN, for a mount namespace")
        # Without --root, it would leave a chroot.
        daemon.prefix = ["nsenter", f"--target={holder.pid}", "--mount", "--root", "--wd"]
        yield Path(f"/proc/{holder.pid}/root") / folder.relative_to("/")


def fill(folder):
    ballast = folder / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(folder).free))
    assert shutil.disk_usage(folder).free == 0
    return ballast


def publish_until_refused(store, rows, *phrases):
    steps = []
    with raises(tarena.ArenaFullError, *phrases):
        for number in range(1000):
            steps.append(store.publish(f"set{number}", rows))
    store.close_writers()
    return steps


def assert_full_but_readable(store):
    for _ in range(2):
        store.check()
        with pytest.raises(tarena.ArenaFullError):
            store.publish("more", ARENA_ROWS)
        store.close_writers()
        store.check()
        restart(store)


@pytest.mark.parametrize("engine", [None, "auto"], ids=["simulated", "auto"])
@pytest.mark.parametrize("stripes", [1, 2])
def test_at_the_cap(make_store, engine, stripes):
    with make_store(engine=engine, stripes=stripes, flags=["--spill-size=3MiB"]) as store:
        store.start()
        store.publish("kept", persist=True)
        steps = publish_until_refused(store, ROWS, "--spill-size")
        assert len(steps) >= 12
        assert_full_but_readable(store)
        with raises(tarena.ArenaFullError, "not persisted", "--spill-size"):
            for step in steps:
                store.persist(step)
        store.check_power_cut()
        for step in steps[:8]:
            store.delete(store.model.names[step])
        store.persist(steps[-1])
        check_and_go_on(store)


@pytest.mark.parametrize("engine", [None, "auto"], ids=["simulated", "auto"])
def test_a_file_system_that_fills_up_below_the_cap(make_store, engine):
    with (
        make_store(engine=engine) as store,
        small_file_system(store.daemon, store.daemon.folders[0], "12M") as folder,
    ):
        store.daemon.folders = [folder]
        store.start()
        store.publish("kept", persist=True)
        store.publish("spilled", ARENA_ROWS)
        store.settle()
        ballast = fill(folder)
        steps = publish_until_refused(store, ROWS, "disk", "is full")
        with raises(tarena.ArenaFullError, "disk", "is full"):
            store.persist(steps[-1])
        assert_full_but_readable(store)
        ballast.unlink()
        store.persist(store.publish("more", ARENA_ROWS))
        store.check()
        store.drain()


def test_a_full_state_folder(make_store):
    with (
        make_store() as store,
        small_file_system(store.daemon, store.daemon.state, "1M") as folder,
    ):
        store.daemon.state = folder
        store.start()
        store.publish("kept", persist=True)
        store.publish("spilled", ARENA_ROWS)
        ballast = fill(folder)
        steps = []
        with raises(tarena.Error, "journal", "make room in the state folder"):
            for number in range(1000):
                steps.append(store.publish(f"set{number}", 16))
        store.close_writers()
        store.check()
        with store.open(steps[-1]) as reader, raises(tarena.Error, "No space left", "state folder"):
            [reader.view("bias") for _ in range(4096)]
        store.check()
        restart(store)
        store.check()
        for step in steps[::2]:
            store.delete(store.model.names[step])
        restart(store)
        store.check()
        ballast.unlink()
        store.persist(store.publish("more", ARENA_ROWS))
        check_and_go_on(store)
