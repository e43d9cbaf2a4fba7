"""Writers publish without pause while a group of readers loops."""

from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard
from torch_support import scatter

import tarena
import tarena.torch as tt

VERSIONS = 1000
WARM_STEP = 200
VERSION_BYTES = 4 * 64 * 64 * 4


def private_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def write_or_read(socket, daemon_pid):
    """Ranks 0 and 1 write rows. Ranks 2 and 3 read columns, as a group."""
    groups = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])]
    reading = dist.get_rank() >= 2
    group = groups[reading]
    mesh = DeviceMesh.from_group(group, "cpu")
    state = {i: scatter(torch.zeros(64, 64), mesh, [Shard(int(reading))]) for i in range(4)}
    parts = [tensor.to_local() for tensor in state.values()]
    state["step"] = 0
    versions, memory, arena_bytes = [0], [], 0
    with tarena.connect(socket) as client:
        while state["step"] < VERSIONS:
            if reading:
                version = tt.get_state_dict(
                    client, "set", into=state, after=versions[-1], timeout=120, group=group
                )
                assert version.step == state["step"]
                assert all(part.eq(version.step).all() for part in parts)
                versions.append(int(version))
            else:
                state["step"] += 1
                for part in parts:
                    part.fill_(state["step"])
                tt.put_state_dict(client, "set", state, step=state["step"], group=group, keep=1)
            if state["step"] >= WARM_STEP:
                memory.append((private_bytes("self"), private_bytes(daemon_pid)))
                arena_bytes = max(arena_bytes, client.stats()["arena"]["used_bytes"])
    growth = [last - first for first, last in zip(memory[0], memory[-1], strict=True)]
    return versions, max(growth), arena_bytes


@pytest.mark.native_only
def test_a_thousand_versions_are_never_mixed(pool, server):
    versions, growth, arena_bytes = zip(
        *pool.run(write_or_read, server.socket, server.pid), strict=True
    )
    assert versions[2] == versions[3]
    assert len(versions[2]) > 10
    assert max(growth) < 1 << 20
    # The newest, a pending one, one for each reader, and one that is being freed.
    assert max(arena_bytes) < 6 * VERSION_BYTES
