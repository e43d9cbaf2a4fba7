import os
import subprocess
import sys
import textwrap

import pytest

HANG_GUARD_S = 120


@pytest.fixture
def run_script(tmp_path):
    """Runs source text in a new interpreter, expects a quiet success, and returns its output."""

    def run(source, *arguments, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", script, *map(str, arguments)],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=HANG_GUARD_S,
            start_new_session=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")
