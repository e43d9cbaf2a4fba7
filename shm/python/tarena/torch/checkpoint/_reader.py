"""dcp.load from one version of a set."""

import hashlib
import io
import os
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from torch.distributed.checkpoint import storage
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner
from torch.futures import Future

from ..._client import Client, Reader
from ..._errors import ArgumentError
from . import _format
from ._items import read_tensors


class _Offer(NamedTuple):
    """The version that one rank holds, and a digest of its names, shapes and dtypes."""

    name: str
    version: int
    contents: bytes


class _Choice(NamedTuple):
    """The version that all ranks read, and whether some have yet to open it."""

    version: int
    contested: bool


@dataclass
class _Load:
    reader: Reader
    metadata: _format.ArenaMetadata
    values: dict[str, bytes] = field(default_factory=dict)


def _digest(metadata: Metadata) -> bytes:
    entries = sorted(
        (name, tuple(entry.size), str(entry.properties.dtype))
        if isinstance(entry, TensorStorageMetadata)
        else (name, (), "")
        for name, entry in metadata.state_dict_metadata.items()
    )
    return hashlib.sha256(repr(entries).encode()).digest()


def _value_names(plan: LoadPlan) -> list[str]:
    return [item.storage_index.fqn for item in plan.items if item.type is LoadItemType.BYTE_IO]


class StorageReader(storage.StorageReader):
    """Loads the newest version of the set `name` that meets the conditions of Client.read().

    Each load picks anew, and afterwards `version` and `step` say what it read. A destination of
    another dtype is an error unless `cast` is set.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        *,
        version: int | None = None,
        step: int | None = None,
        after: int | None = None,
        timeout: float | None = None,
        cast: bool = False,
    ) -> None:
        self._client = client
        self._name = name
        self._conditions: dict[str, Any] = {
            "version": version,
            "step": step,
            "after": after,
            "timeout": timeout,
        }
        self._cast = cast
        self._load: _Load | None = None
        self._loaded: tuple[int | None, int | None] = (None, None)

    @property
    def version(self) -> int | None:
        """The version of the last load, or None before it."""
        return self._loaded[0]

    @property
    def step(self) -> int | None:
        """The step label of that version."""
        return self._loaded[1]

    def close(self) -> None:
        """Lets go of any version still held, as dropping the object does. It stays usable."""
        if self._load is not None:
            self._load.reader.close()
            self._load = None

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return isinstance(checkpoint_id, str)

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self.close()
        if checkpoint_id is not None:
            self._name = os.fspath(checkpoint_id)

    # With a parameter called `kwargs`, a rank on which this failed would try again outside the
    # collectives, and leave the others waiting.
    def read_metadata(self, *_args: Any, **_options: Any) -> Metadata:
        self.close()
        reader = self._client.read(self._name, **self._conditions)
        try:
            self._load = _Load(reader, _format.read_metadata(reader, self._name, cast=self._cast))
        except BaseException:
            reader.close()
            raise
        return self._load.metadata

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        pass

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        load = self._current()
        # An error at this stage stops every rank before any of them copies.
        load.values = _format.read_values(load.reader, _value_names(plan))
        offer = _Offer(self._name, load.reader.version, _digest(load.metadata))
        return replace(plan, storage_data=offer)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        offers: list[_Offer] = [plan.storage_data for plan in plans]
        newest = {offer.name: offer for offer in sorted(offers)}
        behind = [offer for offer in offers if offer != newest[offer.name]]
        for offer in behind:
            if offer.contents != newest[offer.name].contents:
                raise ArgumentError(
                    f"the ranks planned for versions {offer.version} and "
                    f'{newest[offer.name].version} of "{offer.name}", which differ in names, '
                    "shapes or dtypes, and nothing was loaded; load again, or name a version"
                )
        return [
            replace(plan, storage_data=_Choice(newest[offer.name].version, bool(behind)))
            for plan, offer in zip(plans, offers, strict=True)
        ]

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        load = self._current()
        choice: _Choice = plan.storage_data
        # DCP does not tell a reader when the other ranks are done. So a rank whose version they
        # still have to open keeps it until its next load or close().
        keep_holding = choice.contested and load.reader.version == choice.version
        try:
            if load.reader.version != choice.version:
                load = _Load(self._client.read(self._name, version=choice.version), load.metadata)
                self.close()
                self._load = load
            self._copy(load, plan, planner)
            self._loaded = (load.reader.version, load.reader.step)
        finally:
            if not keep_holding:
                self.close()
        done: Future[None] = Future()
        done.set_result(None)
        return done

    def _current(self) -> _Load:
        if self._load is None:
            raise ArgumentError("no version is held: read_metadata() comes first")
        return self._load

    def _copy(self, load: _Load, plan: LoadPlan, planner: LoadPlanner) -> None:
        unread = [name for name in _value_names(plan) if name not in load.values]
        load.values.update(_format.read_values(load.reader, unread))
        tensors = [item for item in plan.items if item.type is not LoadItemType.BYTE_IO]
        batched = getattr(planner, "supports_batched_resolve", False)
        for batch in [tensors] if batched else [[item] for item in tensors]:
            read_tensors(self._client, load.reader, load.metadata, batch, planner)
        for item in plan.items:
            if item.type is LoadItemType.BYTE_IO:
                planner.load_bytes(item, io.BytesIO(load.values[item.storage_index.fqn]))
