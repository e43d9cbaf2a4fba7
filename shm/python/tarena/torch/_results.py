"""What reading a state dict gives back, or raises."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._client import Reader
from .._errors import ArgumentError, Error


class Version(int):
    """The number of the version that was read, with its labels and the names that were skipped."""

    step: int | None
    run: str | None
    persisted: bool
    missing: tuple[str, ...]  # in `into`, and left as they were
    unexpected: tuple[str, ...]  # in the version, and not read

    def __reduce__(self) -> tuple[Any, ...]:
        # A file that holds one should load without tarena.
        return int, (int(self),)


def version_of(
    reader: Reader, missing: Sequence[str] = (), unexpected: Sequence[str] = ()
) -> Version:
    version = Version(reader.version)
    version.step, version.run, version.persisted = reader.step, reader.run, reader.persisted
    version.missing, version.unexpected = tuple(missing), tuple(unexpected)
    return version


class StateDict(dict[Any, Any]):
    """A state dict that was built from a version."""

    version: Version

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


class MismatchError(ArgumentError):
    """The destinations do not fit the version. None of them was changed."""

    def __init__(
        self,
        message: str,
        missing: Sequence[str] = (),
        unexpected: Sequence[str] = (),
        mismatched: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.missing = tuple(missing)
        self.unexpected = tuple(unexpected)
        self.mismatched = dict(mismatched or {})


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Starts the message of any of our errors with the name."""
    try:
        yield
    except Error as error:
        error.args = (f'"{name}": {error}',)
        raise
