"""An RL loop of two jobs: a fully_shard trainer, and a tensor-parallel generator that follows it.

    python rl_weight_sync.py

starts a private daemon, and each job under torchrun. The policy learns to count: given a token,
it is rewarded for the next one.
"""

import os
import subprocess
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import tarena
from tarena.torch import get_state_dict, put_state_dict

STEPS = 12
TOKENS = 8
BATCH = 256
TIMEOUT_S = 300


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(TOKENS, 16)
        self.up = nn.Linear(16, 64)
        self.down = nn.Linear(64, TOKENS)

    def forward(self, tokens):
        return self.down(self.up(self.embed(tokens)).relu())


def train(client, mesh):
    torch.manual_seed(0)
    model = fully_shard(Policy(), mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    for step in range(STEPS):
        put_state_dict(client, "policy", model.state_dict(), step=step)  # the trainer's one line

        rollouts = get_state_dict(client, "rollouts", step=step, timeout=TIMEOUT_S)
        prompts, actions, their_logits = (
            rollouts[name].chunk(mesh.size())[mesh.get_rank()]
            for name in ("prompts", "actions", "logits")
        )
        logits = model(prompts)
        torch.testing.assert_close(their_logits, logits, rtol=0, atol=1e-4)
        rewards = (actions == (prompts + 1) % TOKENS).float()
        surprise = nn.functional.cross_entropy(logits, actions, reduction="none")
        ((rewards - rewards.mean()) * surprise).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if mesh.get_rank() == 0:
            gap = (their_logits - logits).abs().max()
            print(f"step {step}: reward {rewards.mean():.2f}, logits differ by {gap:.1e}")


def generate(client, mesh):
    torch.manual_seed(1)  # other weights than the trainer's, until the first sync
    model = parallelize_module(Policy(), mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    weights, version = model.state_dict(), 0
    for _ in range(STEPS):
        # The generator's one line. Each rank copies its own slices, all from the same version.
        version = get_state_dict(
            client, "policy", into=weights, after=version, timeout=TIMEOUT_S, group=mesh.get_group()
        )

        prompts = torch.randint(TOKENS, (BATCH,))
        with torch.no_grad():
            logits = model(prompts) + 0  # waits for the all-reduce
        actions = torch.multinomial(logits.softmax(-1), 1).squeeze(-1)
        rollouts = {"prompts": prompts, "actions": actions, "logits": logits}
        put_state_dict(client, "rollouts", rollouts, step=version.step)


def launch():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", "--nproc-per-node=2", __file__]
    with tarena.serve(arena="64MiB") as server:
        os.environ.update(TARENA_SOCKET=str(server.socket), GLOO_SOCKET_IFNAME="lo")
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        jobs = [subprocess.Popen([*torchrun, job]) for job in ("train", "generate")]
        while None in (statuses := [job.poll() for job in jobs]) and not any(statuses):
            time.sleep(0.1)
        for job in jobs:
            job.terminate()  # only one whose partner failed is still running
            job.wait()
    sys.exit(1 if any(statuses) else 0)


def run_rank(job):
    dist.init_process_group("gloo")
    with tarena.connect() as client:
        job(client, init_device_mesh("cpu", (dist.get_world_size(),)))
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.argv[1:]:
        run_rank({"train": train, "generate": generate}[sys.argv[1]])
    else:
        launch()
