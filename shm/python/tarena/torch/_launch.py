"""Who is writing: the defaults for rank, world, run and step."""

import hashlib
import itertools
import os
import uuid
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import torch.distributed as dist

from .._errors import ArgumentError

_tokens: "weakref.WeakKeyDictionary[dist.ProcessGroup, str]" = weakref.WeakKeyDictionary()
_lone_tokens: dict[int, str] = {}  # by pid: a forked child is a launch of its own
_calls: dict[tuple[str, str | None, int, int], Iterator[int]] = {}


class Seat(NamedTuple):
    """The options of Client.write() on which the ranks meet."""

    step: int
    rank: int
    world: int
    run: str | None


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_world(
    rank: int | None, world: int | None, group: "dist.ProcessGroup | None"
) -> tuple[int, int]:
    """Fills in what is not given from `group`, or from the default group."""
    if world == 1 and rank is None:
        return 0, 1
    if rank is not None and world is not None:
        return rank, world
    if not is_distributed():
        if world is not None:
            raise ArgumentError(f"world is {world}, but there is no process group: give rank too")
        return rank or 0, 1
    own_rank = dist.get_rank(group)
    if own_rank < 0:
        raise ArgumentError(f"rank {dist.get_rank()} is not a member of the group that it gave")
    return (
        own_rank if rank is None else rank,
        dist.get_world_size(group) if world is None else world,
    )


def _agree_on_token(group: "dist.ProcessGroup") -> str:
    """The first rank to ask draws it, so no rank waits for another."""
    # torchrun's store can outlive the workers that it restarts.
    key = f"tarena/run/{os.getenv('TORCHELASTIC_RESTART_COUNT', '0')}/{group.size()}"
    try:
        store = dist.distributed_c10d._get_default_store()
        return bytes(store.compare_set(key, "", uuid.uuid4().hex)).decode()
    except RuntimeError as error:
        raise ArgumentError(
            f"torch.distributed's store gave no token for this launch; give run= instead ({error})"
        ) from error


def run_token(world: int) -> str | None:
    """The same on all ranks of a launch, and new in each launch. None if they share nothing."""
    if not is_distributed():
        return _lone_tokens.setdefault(os.getpid(), uuid.uuid4().hex) if world == 1 else None
    group = dist.distributed_c10d._get_default_group()
    if group not in _tokens:
        _tokens[group] = _agree_on_token(group)
        # Sets refuse a token once another has replaced it, so after the group comes a new one.
        _lone_tokens.pop(os.getpid(), None)
    return _tokens[group]


def _token_of_group(token: str, group: "dist.ProcessGroup") -> str:
    """Or two groups of one size that write the same set would complete each other's versions."""
    members = dist.get_process_group_ranks(group)
    if members == list(range(dist.get_world_size())):
        return token
    return f"{token}-{hashlib.sha256(repr(members).encode()).hexdigest()[:12]}"


def take_seat(
    name: str,
    *,
    step: int | None = None,
    rank: int | None = None,
    world: int | None = None,
    run: str | None = None,
    group: "dist.ProcessGroup | None" = None,
) -> Seat:
    """Without a step, this counts a call, whether or not the write then succeeds."""
    rank, world = rank_and_world(rank, world, group)
    if run is None:
        run = run_token(world)
        if run is not None and group is not None and is_distributed():
            run = _token_of_group(run, group)
    if step is None:
        step = next(_calls.setdefault((name, run, rank, world), itertools.count()))
    return Seat(step, rank, world, run)
