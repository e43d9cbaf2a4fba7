"""An orderly end for multiprocessing children, which leave through os._exit()."""

import multiprocessing
import multiprocessing.util

from . import _future, _native

# Late, so that the finalizers of others can still publish.
_EXIT_PRIORITY = -1000


def _prepare_exit() -> None:
    # The main process runs these finalizers too, but the library sees its exit() for itself.
    if multiprocessing.parent_process() is not None:
        _future.wait_for_all()
        _native.prepare_exit()


def _add_finalizer(_: object = None) -> None:
    multiprocessing.util.Finalize(None, _prepare_exit, exitpriority=_EXIT_PRIORITY)


def install() -> None:
    _add_finalizer()
    # A child drops the finalizers that it inherited or made while starting, then runs this.
    multiprocessing.util.register_after_fork(_native, _add_finalizer)
