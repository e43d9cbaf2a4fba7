"""A load planner that finds every mismatch, on every rank, before any destination changes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.metadata import STORAGE_TYPES, Metadata, TensorStorageMetadata
from torch.distributed.checkpoint.planner import LoadPlan

from ._format import ArenaMetadata, dtype_mismatch, refuse_mismatches


class _Findings(NamedTuple):
    """What one rank tells the coordinator."""

    names: list[str]
    mismatched: dict[str, str]


def _mismatch(stored: STORAGE_TYPES, wanted: object, *, cast: bool) -> str | None:
    if not isinstance(stored, TensorStorageMetadata):
        is_tensor = isinstance(wanted, torch.Tensor)
        return "is stored as a plain value, not a tensor" if is_tensor else None
    if not isinstance(wanted, torch.Tensor):
        return f"is stored as a tensor, not {type(wanted).__name__}"
    shape = tuple(getattr(wanted, "global_shape", wanted.size()))
    if shape != tuple(stored.size):
        return f"is stored with shape {tuple(stored.size)}, not {shape}"
    if not cast and stored.properties.dtype != wanted.dtype:
        return dtype_mismatch(stored.properties.dtype, wanted.dtype)
    return None


class LoadPlanner(DefaultLoadPlanner):
    """Lists all missing, unexpected and mis-shaped names in one error.

    DCP's own planner stops at the first, and says nothing of stored names that no rank asks for,
    such as all the state of a fresh optimizer. `strict` and `ignore_unexpected` are those of
    tarena.torch.get_state_dict().
    """

    def __init__(self, *, strict: bool = True, ignore_unexpected: bool = False) -> None:
        super().__init__(allow_partial_load=not strict)
        self._ignore_unexpected = ignore_unexpected or not strict

    def create_local_plan(self) -> LoadPlan:
        metadata = self._stored()
        cast = metadata.cast if isinstance(metadata, ArenaMetadata) else True
        mismatched = {}
        for name, wanted in self.state_dict.items():
            stored = metadata.state_dict_metadata.get(name)
            if stored is not None and (problem := _mismatch(stored, wanted, cast=cast)):
                mismatched[name] = problem
        names = list(self.state_dict)
        plan = LoadPlan([]) if mismatched or self._missing(names) else super().create_local_plan()
        return replace(plan, planner_data=_Findings(names, mismatched))

    def create_global_plan(self, global_plan: list[LoadPlan]) -> list[LoadPlan]:
        findings: list[_Findings] = [plan.planner_data for plan in global_plan]
        wanted = dict.fromkeys(name for rank in findings for name in rank.names)
        unwanted = [name for name in self._stored().state_dict_metadata if name not in wanted]
        refuse_mismatches(
            missing=self._missing(wanted),
            mismatched=dict(item for rank in findings for item in rank.mismatched.items()),
            unexpected=[] if self._ignore_unexpected else unwanted,
        )
        plans = [replace(plan, planner_data=None) for plan in global_plan]
        return super().create_global_plan(plans)

    def _missing(self, names: Iterable[str]) -> list[str]:
        stored = self._stored().state_dict_metadata
        return [] if self.allow_partial_load else [name for name in names if name not in stored]

    def _stored(self) -> Metadata:
        assert self.metadata is not None, "DCP sets a planner up before it asks for plans"
        return self.metadata
