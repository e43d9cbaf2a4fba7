"""The exceptions, and which status of the C library gives which."""

import concurrent.futures
import errno
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._client import Writer


class Error(Exception):
    """The base of every exception that tarena raises."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return Exception.__str__(self)


class NotFoundError(Error, KeyError):
    """No such set, version, tensor, blob or table."""


class ArgumentError(Error, ValueError):
    """A bad argument, such as a destination of another shape, or a limit that was passed."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument of a type or a dtype that tarena cannot use."""


class OutOfRangeError(Error, IndexError):
    """A slice or a shard reaches outside its tensor, or an id outside its table."""


class NotSupportedError(Error, ValueError):
    """This daemon cannot do that, such as persist without a spill folder."""


class NotViewableError(NotSupportedError):
    """The region cannot be mapped as one array; get() can copy it."""


class VersionFailedError(Error, ValueError):
    """The pending version failed. The message says why, and the step can be tried again."""


class ClosedError(Error, ValueError):
    """The object was closed, or belongs to the process that this one was forked from."""


class OutOfMemoryError(Error, MemoryError):
    """This process or the daemon cannot allocate what the call needs."""


class ArenaFullError(OutOfMemoryError):
    """The arena has no room, nor have the spill folders. The message says who pins it."""


class DiskError(Error, OSError):
    """A spill file cannot be read or written, or its checksum does not match."""


class TimedOutError(Error, TimeoutError):
    """A timeout passed.

    After a commit or a wait, `writer` is the writer. Its wait() tells what became of the version.
    """

    writer: "Writer | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A writer means nothing in another process.
        return type(self), self.args, {**vars(self), "writer": None}


class CancelledError(Error, concurrent.futures.CancelledError):
    """The future was cancelled."""


class AccessError(Error, PermissionError):
    """This user may not attach, or may only read."""


class DaemonConnectionError(Error, ConnectionError):
    """There is no daemon, it went away, or it turned this client away."""


class DaemonLostError(DaemonConnectionError, ConnectionResetError):
    """The daemon went away under a call, a reader or a writer. The client will find the next."""


class UnreachableError(Error, ConnectionError):
    """Another host or etcd is out of reach. The message names it."""


class HoldLostError(UnreachableError):
    """The host that owns a shard no longer keeps the version for this reader."""


class TableExistsError(ArgumentError):
    """A table of that name exists, or with exist_ok one of another shape, dtype or optimizer."""


class TableBusyError(Error, RuntimeError):
    """The table is being restored, or its restore was cut short."""


class TableLostError(Error, RuntimeError):
    """The table's rows were lost in a reboot. Restore it, or delete it."""


class StaleTableError(TableLostError):
    """The table's rows were lost since it was opened. Open it again, and resume from its state."""


class ChangePendingError(Error, RuntimeError):
    """The write or update will be finished once a host or a disk is back. Do not repeat it."""


class StartupError(Error, RuntimeError):
    """A private daemon did not start."""


class DaemonWarning(RuntimeWarning):
    """A private daemon started, but warned of something, such as a lack of huge pages."""


_BY_ERRNO: dict[int, type[Error]] = {
    errno.ENOENT: NotFoundError,
    errno.EINVAL: ArgumentError,
    errno.EOVERFLOW: ArgumentError,
    errno.E2BIG: ArgumentError,
    errno.EEXIST: ArgumentError,
    errno.EPROTOTYPE: ArgumentTypeError,  # only from the extension itself
    errno.ERANGE: OutOfRangeError,
    errno.ENOTSUP: NotSupportedError,
    errno.EMEDIUMTYPE: NotViewableError,  # only from the extension itself
    errno.ESTALE: VersionFailedError,
    errno.EBADF: ClosedError,
    errno.ENOMEM: OutOfMemoryError,
    errno.ENOSPC: ArenaFullError,
    errno.EIO: DiskError,
    errno.ETIMEDOUT: TimedOutError,
    errno.ECANCELED: CancelledError,
    errno.EACCES: AccessError,
    errno.ECONNREFUSED: DaemonConnectionError,
    errno.ECONNRESET: DaemonLostError,
    errno.EPROTO: DaemonConnectionError,
    errno.EUSERS: DaemonConnectionError,
    errno.EHOSTUNREACH: UnreachableError,
    errno.ENOLINK: HoldLostError,
    errno.ENOTUNIQ: TableExistsError,  # only from the extension itself
    errno.EBUSY: TableBusyError,
    errno.ENODATA: TableLostError,
    errno.EIDRM: StaleTableError,
    errno.EINPROGRESS: ChangePendingError,
}


def class_for(code: int) -> type[Error]:
    """The exception for a positive errno. The extension calls this."""
    return _BY_ERRNO.get(code, Error)
