"""Uses tarena as `pip install .` left it: the package, its types and both commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import tarena


def output_of(command: str, *arguments: str) -> str:
    program = Path(sys.prefix, "bin", command)
    return subprocess.check_output([program, *arguments], text=True, timeout=60)


def main() -> None:
    package = Path(tarena.__file__).parent
    assert package.is_relative_to(sys.prefix), f"tarena was imported from {package}"
    assert (package / "py.typed").exists()

    weights = np.arange(48, dtype=np.float32).reshape(8, 6)
    with tarena.serve(arena="16MiB") as server:
        client = tarena.connect(server.socket)
        client.put("weights", weights)
        np.testing.assert_array_equal(client.get("weights", np.s_[2:6, 1:5]), weights[2:6, 1:5])
        stats = json.loads(output_of("tarena", "--socket", str(server.socket), "--json", "stats"))
    assert stats["traffic"]["put_bytes"] == weights.nbytes, stats
    assert stats["release"] in output_of("tarenad", "--version")
    print(f"tarena {stats['release']} works from {package}")


if __name__ == "__main__":
    main()
