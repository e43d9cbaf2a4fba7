"""For the demo: objects that each live in a process of their own and act on command."""

import contextlib
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

HANG_GUARD_S = 600


class ProcessError(Exception):
    """A process of a team failed, died or hung."""


class Answer(NamedTuple):
    value: Any
    start_s: float
    end_s: float


def _obey(pipe: Connection, parents_end: Connection, make: Callable[..., Any], *args: Any) -> None:
    parents_end.close()  # so that the parent's death ends this process too
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business
    try:
        member = make(*args)
        pipe.send(Answer(None, 0, 0))
        while True:
            method = getattr(member, pipe.recv())
            start_s = time.monotonic()
            value = method()
            pipe.send(Answer(value, start_s, time.monotonic()))
    except Exception as error:
        with contextlib.suppress(OSError):
            pipe.send(ProcessError(str(error) or type(error).__name__))


class Team:
    """`count` forked processes, each of which holds a kind(rank, *args)."""

    def __init__(self, kind: type, count: int, *args: Any) -> None:
        context = multiprocessing.get_context("fork")
        self._processes = {}
        try:
            for rank in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(
                    target=_obey,
                    args=(theirs, ours, kind, rank, *args),
                    name=f"{kind.__name__.lower()} {rank}",
                )
                process.start()
                theirs.close()
                self._processes[ours] = process
            self._collect()
        except BaseException:
            self.close()
            raise

    def _receive(self, pipe: Connection) -> Answer:
        process = self._processes[pipe]
        try:
            answer = pipe.recv()
        except (EOFError, OSError):
            process.join()
            status = process.exitcode
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise ProcessError(f"{process.name} died: {cause}") from None
        if isinstance(answer, ProcessError):
            raise ProcessError(f"{process.name} failed: {answer}")
        return answer

    def _collect(self) -> list[Answer]:
        answers = {}
        while waiting := [pipe for pipe in self._processes if pipe not in answers]:
            ready = wait(waiting, HANG_GUARD_S)
            if not ready:
                name = self._processes[waiting[0]].name
                raise ProcessError(f"{name} gave no answer in {HANG_GUARD_S} s")
            answers |= {pipe: self._receive(pipe) for pipe in ready}
        return [answers[pipe] for pipe in self._processes]

    def _ask(self, method: str) -> list[Answer]:
        for pipe in self._processes:
            with contextlib.suppress(OSError):  # _receive() tells of a death
                pipe.send(method)
        return self._collect()

    def call(self, method: str) -> list[Any]:
        """Calls a method in every process at once, and gives the results by rank."""
        return [answer.value for answer in self._ask(method)]

    def time(self, method: str) -> float:
        """The same, but gives the seconds from the first one's start to the last one's end."""
        _, starts, ends = zip(*self._ask(method), strict=True)
        return max(ends) - min(starts)

    def close(self) -> None:
        for pipe, process in self._processes.items():
            process.kill()
            process.join()
            pipe.close()

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
