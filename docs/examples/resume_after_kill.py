"""A trainer is killed, and resumes from the arena on another number of ranks.

    python resume_after_kill.py

starts a private daemon and trains on 2 ranks until one gets SIGKILL, which torchrun reports. It
then resumes on 3 ranks, and compares the weights with those of a run that nothing interrupted.
"""

import os
import signal
import subprocess
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import tarena
from tarena.torch import get_state_dict, put_state_dict

STEPS = 10
FATAL_STEP = 6
TOLERANCE = 1e-5  # ranks add up their gradients in another order


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 20), nn.Tanh(), nn.Linear(20, 4))


def make_optimizer(model):
    return torch.optim.AdamW(model.parameters(), lr=0.01)


def train_step(model, optimizer, step, rank=0, world=1):
    batch = torch.randn(24, 8, generator=torch.Generator().manual_seed(step))
    inputs = batch.chunk(world)[rank]
    nn.functional.mse_loss(model(inputs), inputs[:, :4].sin()).backward()
    optimizer.step()
    optimizer.zero_grad()


def train(client, fatal_step):
    rank, world = dist.get_rank(), dist.get_world_size()
    model = fully_shard(make_model(), mesh=init_device_mesh("cpu", (world,)))
    optimizer = make_optimizer(model)
    state = {"model": model, "optimizer": optimizer}

    done = 0
    if client.exists("checkpoint"):
        done = get_state_dict(client, "checkpoint", into=state, group=dist.group.WORLD).step
    if rank == 0:
        print(f"{world} ranks start after step {done}", flush=True)
    for step in range(done + 1, STEPS + 1):
        train_step(model, optimizer, step, rank, world)
        if step == fatal_step and rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)  # rank 0's half of this step is never published
        put_state_dict(client, "checkpoint", state, step=step)


def torchrun(ranks, fatal_step):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", __file__, str(fatal_step)]
    return subprocess.run(command, check=False)


def launch():
    with tarena.serve(arena="64MiB") as server, tarena.connect(server.socket) as client:
        os.environ.update(TARENA_SOCKET=str(server.socket), GLOO_SOCKET_IFNAME="lo")
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        torchrun(2, FATAL_STEP)
        torchrun(3, fatal_step=0).check_returncode()
        resumed = get_state_dict(client, "checkpoint", step=STEPS)["model"]

    model = make_model()
    optimizer = make_optimizer(model)
    for step in range(1, STEPS + 1):
        train_step(model, optimizer, step)
    gap = max((resumed[name] - weight).abs().max() for name, weight in model.state_dict().items())
    print(f"the weights differ from an uninterrupted run's by at most {gap:.1e}")
    sys.exit(0 if gap <= TOLERANCE else 1)


if __name__ == "__main__":
    if sys.argv[1:]:
        dist.init_process_group("gloo")
        with tarena.connect() as client:
            train(client, fatal_step=int(sys.argv[1]))
        dist.destroy_process_group()
    else:
        launch()
