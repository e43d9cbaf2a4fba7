"""Checks that includes point one way. Usage: check_includes.py [ROOT]"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

# What each top-level folder may include, apart from itself.
USES = {
    "include": set(),
    "shm": {"include"},
    "cli": {"include", "shm"},
    "dataplane": {"include", "shm"},
}
# A folder of dataplane/ may include itself and the layers after its own.
LAYERS = [{"main"}, {"ops"}, {"catalog", "spill", "table", "net", "cluster"}, {"arena", "poller"}]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(source: PurePath, header: PurePath) -> str | None:
    user, used = source.parts[0], header.parts[0]
    if user != used:
        return None if used in USES[user] else f"{user}/ may not use {used}/"
    if user != "dataplane":
        return None
    user, used = source.parts[1], header.parts[1]
    if user == used or DEPTH.get(user, len(LAYERS)) < DEPTH.get(used, -1):
        return None
    return f"dataplane/{user} may not use dataplane/{used}"


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The header as the compiler would find it, from the root; None if it is not the project's."""
    for folder in (source.parent, root, root / "include"):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header.relative_to(root)
    return None


def findings(root: Path) -> Iterator[str]:
    for path in sorted(path for top in USES for path in (root / top).rglob("*.[ch]")):
        source = path.relative_to(root)
        if source.parts[0] == "dataplane" and source.parts[1] not in DEPTH:
            yield f"{source}: not in a layer of dataplane/; see LAYERS in .ci/check_includes.py"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            header = resolve(root, path, include[1]) if include else None
            if header and (reason := objection(source, header)):
                yield f"{source}:{number}: includes {header}, but {reason}"


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent
    sys.exit("\n".join(findings(root.resolve())) or 0)
