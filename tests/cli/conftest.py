import pytest
from cli_driver import Cli, PausedRun


@pytest.fixture(autouse=True)
def _work_in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No test may reach the system's daemon, whatever it leaves out.
    monkeypatch.setenv("TARENA_SOCKET", str(tmp_path / "none"))


@pytest.fixture
def cli(server):
    return Cli(server.socket)


@pytest.fixture
def paused(cli, server):
    """Starts commands that wait at their first progress bar."""
    runs = []

    def start(*arguments, **options):
        runs.append(PausedRun(cli.command(*arguments), server.pid, **options))
        runs[-1].wait_for_first_bar()
        return runs[-1]

    yield start
    for run in runs:
        run.close()
