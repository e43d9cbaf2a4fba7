"""Snapshots, restores, and tables that load from a tensor."""

import numpy as np
import pytest
from python_support import assert_same
from system_support import raises
from table_cases import ADAGRAD, DTYPES, LAYOUTS, each_layout
from table_model import TableModel, create_pair, random_rows

import tarena


def train(rng, *tables):
    ids = rng.integers(0, tables[0].rows, 200)
    grads = random_rows(rng, 200, tables[0].dim)
    for table in tables:
        table.update(ids, grads, lr=0.1)


@each_layout
def test_training_resumes_from_a_snapshot_under_any_sharding(client, rng, layout):
    table, model = create_pair(client, "t", 333, 7, "bfloat16", **ADAGRAD, **layout)
    train(rng, table, model)
    version = table.snapshot(step=3, run="a")
    train(rng, table)
    tables = [table]
    with client.read("t") as reader:
        assert (reader.version, reader.step, reader.run) == (version, 3, "a")
        assert sorted(reader.names()) == ["t.moments", "t.steps", "t.weight"]
        model.check_snapshot(reader, "t")
        for name, other in LAYOUTS.items():
            options = {**ADAGRAD, **other, "source": reader}
            tables.append(client.create_table(name, 333, 7, "bfloat16", **options))
    train(rng, *tables[2:4])
    table.snapshot()
    table.restore(step=3)
    tables[2].restore("t", version=version)
    tables[3].restore("t", version=version, name="t")
    train(rng, model, *tables)
    for each in tables:
        model.check(each)


def test_tables_beside_the_dense_weights_of_two_ranks(client, rng):
    users, users_model = create_pair(client, "users", 50, 4, **ADAGRAD, **LAYOUTS["columns"])
    items, items_model = create_pair(client, "items", 60, 3, init=(0, 1))
    train(rng, users, users_model)
    writers = [client.write("model", step=1, rank=rank, world=2) for rank in (0, 1)]
    writers[0].put_table(users)
    writers[0].put("dense", [1.5])
    with raises(tarena.ArgumentError, "already has", '"users"'):
        writers[1].put_table(users)
    writers[0].commit()
    train(rng, users)
    assert not client.exists("model")
    writers[1].put_table(items, "shop.items")
    writers[1].commit()
    train(rng, items)
    with client.read("model") as reader:
        assert reader.get("dense").tolist() == [1.5]
        assert "shop.items.moments" not in reader.names()
        users.restore(reader)
        with raises(KeyError, '"items"', "name one"):
            items.restore(reader)
        items.restore(reader, name="shop.items")
    users_model.check(users)
    items_model.check(items)


def test_a_failed_version_is_not_taken_for_a_lost_table(client):
    table = client.create_table("t", 8, 4)
    first, second = (client.write("job", step=1, rank=rank, world=2) for rank in (0, 1))
    second.abort("its rows have been lost")
    with raises(tarena.VersionFailedError, "rank 1"):
        first.put_table(table)


def test_snapshots_are_kept_like_any_versions_and_outlive_their_table(client):
    table, model = create_pair(client, "t", 5, 2, **ADAGRAD)
    versions = [table.snapshot("saved", keep=3) for _ in range(4)]
    with client.write("saved") as writer:
        writer.put_table(table)
        writer.abort()
    client.delete_table("t")
    assert client.versions("saved") == versions[1:]
    assert_same(client.read("saved").get("t.weight"), model.weight)


@each_layout
@pytest.mark.native_only
def test_rows_load_from_a_tensor(client, rng, layout):
    for dtype in DTYPES:
        values = random_rows(rng, 7, 500, dtype).T
        table = client.create_table(dtype, 500, 7, dtype, **ADAGRAD, **layout, source=values)
        assert_same(table.gather(range(500)), values)
    assert client.keys() == []
    again = client.create_table(dtype, 500, 7, dtype, **ADAGRAD, exist_ok=True, source=-values)
    assert_same(again.gather(range(500)), values)

    model = TableModel.of(table)
    for rank in (0, 1):
        client.put(
            "w",
            -values[250 * rank :][:250],
            shape=(500, 7),
            offset=(250 * rank, 0),
            step=1,
            rank=rank,
            world=2,
        )
    for source, rows in (("w", -values), (values[::-1], values[::-1])):
        train(rng, table)
        table.restore(source)
        model.weight = rows
        with client.read(table.name, version=table.snapshot()) as reader:
            model.check_snapshot(reader, table.name)


def test_a_restore_that_does_not_fit_changes_nothing(client, rng):
    table, model = create_pair(client, "t", 10, 4, **ADAGRAD)
    train(rng, table, model)
    client.create_table("wide", 10, 5).snapshot()
    with client.write("odd") as writer:
        writer.put_many({"t.weight": 0 * model.weight, "t.moments": np.zeros(9, np.float32)})
    for kind, phrase, source, options in [
        (KeyError, '"t"', None, {}),
        (KeyError, '"absent"', "wide", {"name": "absent"}),
        (ValueError, '"wide.weight"', "wide", {}),
        (ValueError, '"t.moments"', "odd", {}),
        (ValueError, "float16", model.weight.astype(np.float16), {}),
        (ValueError, "give a set's name", model.weight, {"step": 1}),
        (ValueError, "the source is an array", model.weight, {"name": "t"}),
    ]:
        with raises(kind, phrase):
            table.restore(source, **options)
    model.check(table)


@pytest.mark.parametrize(
    ("rows", "layout"),
    [(45_000, {}), (80_000, LAYOUTS["cached"])],
    ids=["larger than the free arena", "larger than the arena"],
)
def test_a_large_snapshot_streams_through_the_arena(client, rng, rows, layout):
    values = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64)
    table = client.create_table("t", rows, 64, **layout, source=values)
    assert (
        values.nbytes > client.stats()["arena"]["size_bytes"] - table.info().shards[0].arena_bytes
    )
    table.snapshot()
    assert_same(client.read("t").get("t.weight"), values)
    train(rng, table)
    table.restore()
    for ids in np.array_split(np.arange(rows), 20):
        assert_same(table.gather(ids), values[ids])


def test_a_table_that_fills_the_arena_loads_but_has_no_room_for_a_snapshot(make_server):
    values = np.arange(45_000 * 64, dtype=np.float32).reshape(64, 45_000).T[::-1]
    with tarena.connect(make_server(arena="16MiB").socket) as client:
        table = client.create_table("t", 45_000, 64, source=values)
        assert_same(table.gather(range(0, 45_000, 7)), values[::7])
        table.restore(np.broadcast_to(np.float32(0), values.shape))
        with raises(tarena.ArenaFullError, '"t"'):
            table.snapshot()
        assert not client.exists("t")
        table.update([0], [[1] * 64], lr=-1)
        assert table.gather([0, 44_999]).tolist() == [[1] * 64, [0] * 64]
