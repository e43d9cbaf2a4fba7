"""What the tests of tarena.torch share. The expected shards come from PyTorch, not from tarena."""

import numpy as np
import torch
from torch import nn
from torch.distributed.tensor import DTensor, distribute_tensor


def noise(shape, seed=0, dtype=torch.float32):
    """Any bit pattern can occur, NaNs included."""
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    size_bytes = torch.Size(shape).numel() * dtype.itemsize
    data = np.random.default_rng(seed).integers(0, 2 if dtype == torch.bool else 256, size_bytes)
    return torch.tensor(data, dtype=torch.uint8).view(dtype).reshape(shape)


def bits(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return tensor.dtype, tuple(tensor.shape), bytes(flat.view(torch.uint8).numpy())


def scatter(whole, mesh, placements):
    """This rank's part of a tensor that all ranks have, without communication."""
    return distribute_tensor(whole.clone(), mesh, placements, src_data_rank=None)


def frozen(value):
    """Equal only for the same types and bits. A DTensor counts as its local part."""
    if isinstance(value, DTensor):
        return str(value.placements), tuple(value.shape), bits(value.to_local())
    if isinstance(value, torch.Tensor):
        return bits(value)
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {(type(key), key): frozen(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [frozen(item) for item in value]
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


class Net(nn.Module):
    """Sizes that divide by neither 2 nor 4, and a head that has too few rows for four ranks."""

    def __init__(self, seed, hidden=7):
        super().__init__()
        torch.manual_seed(seed)
        self.up = nn.Linear(5, hidden)
        self.down = nn.Linear(hidden, 5)
        self.head = nn.Linear(5, 2)

    def forward(self, x):
        return self.head(self.down(self.up(x).relu()))


def train(model, optimizer, steps=1):
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.linspace(-1, step + 1, 15).reshape(3, 5)).square().sum().backward()
        optimizer.step()
