"""Optimizer state that does not exist yet: it is made here, and sharded like its parameter."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate

from ._contents import Stored
from ._matching import Allocate, Matching
from ._tree import Path, dotted

# The state of torch.optim that has one element for each of its parameter's.
_ELEMENTWISE = {
    *("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "exp_inf", "momentum_buffer", "square_avg"),
    *("grad_avg", "acc_delta", "sum", "ax", "prev", "step_size", "variance"),
}


def _like(param: torch.Tensor, stored: Stored) -> torch.Tensor:
    return torch.empty_like(param.detach(), dtype=stored.original_dtype)


def _new_state(param: torch.Tensor, key: Any, stored: Stored) -> torch.Tensor | None:
    if key == "step":
        return None
    if key in _ELEMENTWISE or stored.shape == param.shape:
        return _like(param, stored)
    if not isinstance(param, DTensor) or not stored.shape:
        return None
    whole = torch.empty(stored.shape, dtype=stored.original_dtype, device=param.device)
    return DTensor.from_local(whole, param.device_mesh, [Replicate()] * param.device_mesh.ndim)


def _pair_parameters(optimizer: torch.optim.Optimizer, groups: Any) -> dict[Any, torch.Tensor]:
    """By position, as load_state_dict() does, whether the stored keys are numbers or names."""
    try:
        keys = [list(group["params"]) for group in groups]
        theirs = [len(group) for group in keys]
        ours = [len(group["params"]) for group in optimizer.param_groups]
        if theirs != ours:
            raise ValueError(f"its groups have {theirs} parameters, and the optimizer's {ours}")
        params = (param for group in optimizer.param_groups for param in group["params"])
        return {key: next(params) for group in keys for key in group}
    except (LookupError, TypeError):
        raise ValueError("these are not an optimizer's groups") from None


def match_optimizer(
    matching: Matching, path: Path, optimizer: torch.optim.Optimizer
) -> dict[str, Any] | None:
    """The argument for load_state_dict(), good once the copies have run."""
    entries = matching.contents.entries
    if absent := [key for key in ("state", "param_groups") if (*path, key) not in entries]:
        for key in absent:
            matching.miss((*path, key))
        return None
    matching.miss_foreign(path)
    groups = matching.build(entries[(*path, "param_groups")])
    try:
        params = _pair_parameters(optimizer, groups)
    except ValueError as error:
        matching.differ(dotted((*path, "param_groups")), str(error))
        params = {}

    def allocate(at: Path, stored: Stored) -> torch.Tensor | None:
        below = at[len(path) :]
        if len(below) < 3 or below[0] != "state" or below[1] not in params:
            return None
        param = params[below[1]]
        present = optimizer.state.get(param, {}).get(below[2]) if len(below) == 3 else None
        if isinstance(present, torch.Tensor) and present.dtype == stored.original_dtype:
            return present
        return _new_state(param, below[2], stored)

    return {
        entry.path[-1]: groups
        if entry.path[-1] == "param_groups"
        else matching.build(entry, allocate)
        for entry in matching.contents.children[path]
    }


def is_optimizer_state(path: Path, parent: Any) -> bool:
    return path[-1:] == ("state",) and isinstance(parent, Mapping) and "param_groups" in parent


def like_by_shape(matching: Matching, neighbours: Iterable[torch.Tensor]) -> Allocate:
    """For the dict of a fresh optimizer, which does not say what its parameters are.

    State is sharded like the DTensors of its shape in the same call, if they all agree.
    """
    by_shape: dict[tuple[int, ...], dict[Any, torch.Tensor]] = {}
    for tensor in neighbours:
        placing = (tensor.device_mesh, tensor.placements) if isinstance(tensor, DTensor) else None
        by_shape.setdefault(tuple(tensor.shape), {})[placing] = tensor

    def allocate(at: Path, stored: Stored) -> torch.Tensor | None:
        candidates = by_shape.get(stored.shape, {})
        if at[-1] == "step" or not candidates.keys() - {None}:
            return None
        if len(candidates) > 1:
            matching.differ(
                dotted(at),
                f"tensors of shape {stored.shape} are sharded in several ways; "
                "put the optimizer itself in `into`, in place of its state_dict()",
            )
        return _like(next(iter(candidates.values())), stored)

    return allocate
