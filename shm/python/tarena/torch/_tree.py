"""A caller's nested state dict as one list of values, and the way back."""

from collections.abc import Iterator, Mapping, MutableMapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from .._errors import ArgumentError, ArgumentTypeError
from .._types import GetItem
from ._values import MAX_DEPTH

Path: TypeAlias = tuple[Any, ...]
TENSOR_TYPES = (torch.Tensor, np.ndarray, GetItem)


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _is_stateful(kind: type) -> bool:
    return hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict")


@lru_cache(maxsize=256)
def _may_branch(kind: type) -> bool:
    if issubclass(kind, TENSOR_TYPES):
        return False
    return issubclass(kind, Mapping | list | tuple) or _is_stateful(kind)


def _holds_tensors(value: Any, depth: int) -> bool:
    if isinstance(value, TENSOR_TYPES) or _is_stateful(type(value)):
        return True
    if depth > MAX_DEPTH:
        raise ArgumentError(f"the state dict is nested over {MAX_DEPTH} deep, or holds itself")
    items = value.values() if isinstance(value, Mapping) else value
    nests = isinstance(value, Mapping | list | tuple)
    return nests and any(_holds_tensors(item, depth + 1) for item in items)


class Node(NamedTuple):
    """A dict, or a list or tuple with tensors somewhere in it. Other lists are plain values."""

    path: Path
    container: Any
    owner: Any  # the object whose state_dict() gave the container, or None
    slot: int  # where the container is in Tree.values
    start: int  # where its own values begin
    keys: list[Any]


class Tree:
    """`values` has the root, and then every value of every node. `nodes` has children first.

    With `for_loading`, optimizers and empty dicts stay leaves: the version decides their content.
    """

    def __init__(self, root: Any, *, for_loading: bool) -> None:
        if not (isinstance(root, Mapping | list) or _is_stateful(type(root))):
            raise ArgumentTypeError(
                "a state dict is a dict, or an object with state_dict() and load_state_dict(), "
                f"not {type(root).__name__}"
            )
        self.values: list[Any] = [root]
        self.types: list[type] = [type(root)]
        self.nodes: list[Node] = []
        self._for_loading = for_loading
        self._visit((), 0)

    def _visit(self, path: Path, slot: int) -> None:
        container, owner = self.values[slot], None
        if len(path) > MAX_DEPTH:
            raise ArgumentError(f"the state dict is nested over {MAX_DEPTH} deep, or holds itself")
        if self._for_loading and isinstance(container, torch.optim.Optimizer):
            return
        if _is_stateful(type(container)):
            container, owner = container.state_dict(), container
            if not isinstance(container, Mapping):
                raise ArgumentTypeError(
                    f'"{dotted(path)}": state_dict() gave {type(container).__name__}, not a dict'
                )
        if isinstance(container, Mapping):
            if self._for_loading and not container and owner is None:
                return
            keys, values = list(container), list(container.values())
        elif not path or _holds_tensors(container, len(path)):
            keys, values = list(range(len(container))), list(container)
        else:
            return
        start = len(self.values)
        types = list(map(type, values))
        self.values += values
        self.types += types
        if any(map(_may_branch, set(types))):
            for at, kind in enumerate(types):
                if _may_branch(kind):
                    self._visit((*path, keys[at]), start + at)
        self.nodes.append(Node(path, container, owner, slot, start, keys))

    def outline(self) -> list[Any]:
        """Equal for trees with the same paths and types."""
        return [self.types, [(node.slot, node.keys) for node in self.nodes]]

    def walk(self) -> Iterator[tuple[Path, int, Node | None]]:
        """Every path with its slot, and its node unless it is a leaf. Parents come first."""
        by_slot = {node.slot: node for node in self.nodes}
        pending: list[tuple[Path, int]] = [((), 0)]
        while pending:
            path, slot = pending.pop()
            node = by_slot.get(slot)
            yield path, slot, node
            if node is not None:
                below = [((*path, key), node.start + at) for at, key in enumerate(node.keys)]
                pending += reversed(below)

    def assign(self, updates: dict[int, Any]) -> None:
        """Puts new values in their slots, and hands each object its state dict."""
        for node in self.nodes:
            changed = (
                updates.keys() & range(node.start, node.start + len(node.keys)) if updates else ()
            )
            container = node.container
            mutable = isinstance(container, MutableMapping | list)
            if changed and not mutable:
                container = list(container) if isinstance(container, tuple) else dict(container)
            for slot in changed:
                container[node.keys[slot - node.start]] = updates.pop(slot)
            if node.owner is not None:
                node.owner.load_state_dict(container)
            elif changed and not mutable:
                remake = getattr(node.container, "_make", tuple)
                updates[node.slot] = remake(container) if type(container) is list else container
