"""Each page's Python, as it is printed. Unpacking the examples notices one that is added."""

import itertools
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from manual import examples, run_example
from torch_support import frozen

import tarena

pytestmark = [
    pytest.mark.native_only,
    pytest.mark.filterwarnings("ignore::tarena.DaemonWarning"),
    pytest.mark.filterwarnings("ignore:torch.distributed is disabled"),
]

WEIGHT = np.arange(2304 * 4, dtype=np.float32).reshape(2304, 4)


@pytest.fixture
def c(service):
    """It can persist, and has the arena of the README's daemon."""
    service.stop(signal.SIGTERM)
    service.start(flags=["--arena", "1GiB", "--spill-size", "2GiB"])
    with service.connect() as client:
        yield client


def trained_job():
    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    return {"model": model, "optimizer": optimizer}


def check_weight_sync(code, c):
    model = torch.nn.Linear(4, 2)
    version = run_example(code, c=c, model=model, version=0)["version"]
    assert (version.step, c.versions("policy")) == (7, [version])
    assert np.array_equal(c.read("policy").get("weight"), model.weight.detach())


def test_the_readme(c):
    first, weight_sync, embedding = examples("README.md")
    columns = run_example(first)["columns"]
    assert (columns.shape, columns.dtype.name, columns.min()) == ((4096, 1024), "bfloat16", 1)
    check_weight_sync(weight_sync, c)
    names = run_example(embedding, c=c)
    names["items"](torch.tensor([[3, 7]])).sum().backward()
    assert names["table"].info().steps == 1


def test_the_python_page(c):
    first, many, persist, table, batch, cluster = examples("docs/python.md")
    assert run_example(first)["version"] > 0

    c.put("qkv", WEIGHT)
    names = run_example(many, r=c.read("qkv"), k_weight=np.zeros((768, 4), np.float32))
    assert np.array_equal(np.r_[names["q"], names["k_weight"]], WEIGHT[:1536])

    run_example(cluster, client=c, state_dict={"weight": WEIGHT})
    run_example(persist, c=c, weight=WEIGHT)
    assert [len(c.versions(name, persisted=True)) for name in ("w", "policy")] == [1, 1]

    names = run_example(table, c=c)
    assert (names["rows"].shape, names["means"].shape) == ((4, 16), (3, 16))
    users, ids, offsets = (names[name] for name in ("users", "ids", "offsets"))
    names = run_example(
        batch, c=c, users=users, items=users, user_ids=ids, item_ids=ids, offsets=offsets
    )
    assert np.array_equal(names["rows"][0], names["sums"][0])


def test_the_pytorch_page(c):
    weight_sync, checkpoint, engine, embedding = examples("docs/pytorch.md")
    check_weight_sync(weight_sync, c)

    job = trained_job()
    scheduler = torch.optim.lr_scheduler.StepLR(job["optimizer"], 1)
    assert run_example(checkpoint, c=c, scheduler=scheduler, step=3, **job)["step"] == 3

    stored = {f"attn.{x}_proj.weight": torch.randn(4, 3) for x in "qkv"}
    newest = tarena.torch.put_state_dict(c, "policy", stored)
    loaded, qkv = {}, torch.zeros(6, 3)
    model = SimpleNamespace(load_weights=loaded.update)
    given = {"rank": 1, "rows": 2, "qkv": qkv, "tp_group": None, "version": 0}
    assert run_example(engine, c=c, model=model, **given)["version"] == newest
    assert torch.equal(qkv, torch.cat([weight[2:] for weight in stored.values()]))
    assert frozen(loaded) == frozen(stored)

    bags = {"ids": torch.tensor([3, 7, 7]), "offsets": torch.tensor([0, 1])}
    assert run_example(embedding, c=c, loss_of=torch.sum, **bags)["table"].info().steps == 1


def test_the_checkpoints_page(c):
    [code] = examples("docs/checkpoints.md")
    job = trained_job()
    before = frozen(job["optimizer"].state_dict()["state"])
    assert run_example(code, c=c, step=3, **job)["reader"].step == 3
    assert frozen(job["optimizer"].state_dict()["state"]) == before


def test_the_layouts_page():
    """Its examples assert their own results."""
    blocks = examples("docs/layouts.md")
    assert len(blocks) == 4
    run_example("\n".join(blocks))


def test_the_tables_page(c):
    first, _for_a_cluster = examples("docs/tables.md")
    bags = {"ids": np.array([3, 7, 7]), "offsets": np.array([0, 1, 3])}
    users = run_example(first, c=c, grads=np.ones((2, 64), np.float32), **bags)["users"]
    assert (users.info().steps, len(c.versions("users", persisted=True))) == (1, 1)


def test_the_row_cache_page(c):
    [code] = examples("docs/table-cache.md")
    names = run_example(
        code.replace("2_000_000_000", "20_000"),
        c=c,
        itertools=itertools,
        batches=[SimpleNamespace(ids=np.arange(10) + 10 * i) for i in range(4)],
        model_step=lambda rows, _: np.ones_like(rows),
    )
    assert (names["t"].info().steps, names["shard"].misses) == (3, 40)
