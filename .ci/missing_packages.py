"""Prints those of the named Python packages that are absent, or not at their pinned version."""

import argparse
from importlib import metadata
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--any-version", action="store_true")
    parser.add_argument("pins", type=Path)
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    pins = options.pins.read_text().splitlines()
    for name in options.names:
        try:
            installed = f"{name}=={metadata.version(name).partition('+')[0]}"
        except metadata.PackageNotFoundError:
            installed = None
        if installed is None or not (options.any_version or installed in pins):
            print(name)


if __name__ == "__main__":
    main()
