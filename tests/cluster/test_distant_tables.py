"""Tables whose rows are on other hosts give the bits that a model does."""

import copy
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cluster_support import figures, frozen, main_link, publish, put_rows, received_bytes
from cluster_tables import DIM, NAME, PLACEMENTS, ROWS, placed, spread_pair, train
from manual import examples, run_example
from python_support import assert_same
from system_support import HANG_GUARD_S, raises, wait_until
from table_model import TableModel, random_bags, random_rows

import tarena
from tarena import TableShard

ALL = np.arange(ROWS)


@pytest.fixture(scope="module")
def link():
    return main_link()


def exercise(rng, table, model, bags):
    ids, offsets = random_bags(rng, ROWS, bags, 9)
    weights = rng.random(len(ids), np.float32)
    values = random_rows(rng, len(ids), DIM, table.dtype)
    grads = random_rows(rng, bags, DIM)
    assert_same(table.gather(ids.astype(np.int32)), model.gather(ids))
    for each in (table, model):
        each.write(ids[::2], values[::2])
        each.update(ids, values, lr=0.05, padding_id=1)
    for options in ({}, {"weights": weights}, {"mode": "mean"}, {"mode": "mean", "padding_id": 0}):
        assert_same(table.pool(ids, offsets, **options), model.pool(ids, offsets, **options))
        for each in (table, model):
            each.update(ids, grads, lr=0.05, offsets=offsets, **options)
    table.prefetch(ids)
    model.check(table)


@pytest.mark.parametrize(
    ("dtype", "optimizer", "load_factor"),
    [
        ("float32", "sgd", 1),
        ("float32", "rowwise_adagrad", 0.1),
        ("bfloat16", "rowwise_adagrad", 1),
        ("float16", "sgd", 0.1),
    ],
)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_every_call_from_every_host(cluster, clients, placement, dtype, optimizer, load_factor):
    options = {"dtype": dtype, "optimizer": optimizer, "load_factor": load_factor}
    _, model = spread_pair(clients[0], cluster.hosts, placement, **options)
    rng = np.random.default_rng(1)
    for client, bags in zip([*clients, clients[0]], (300, 40, 1, 0), strict=True):
        exercise(rng, client.table(NAME), model, bags)


def test_a_mean_divides_by_the_whole_bag(cluster, clients):
    hosts = [host.name for host in cluster.hosts]
    rows = np.array([[3], [6], [12], [24], [48], [96]], np.float32)
    table = clients[0].create_table(NAME, 6, 1, sharding="rows", shards=hosts, source=rows)
    ids, offsets = np.array([0, 1, 4, 5]), np.array([0, 3, 3, 4])
    assert table.pool(ids, offsets, "mean").tolist() == [[19], [0], [96]]
    table.update(ids, np.full((3, 1), 3, np.float32), lr=1, offsets=offsets, mode="mean")
    assert table.gather(np.arange(6)).ravel().tolist() == [2, 5, 12, 24, 47, 93]


def test_adagrads_mean_spans_the_columns_of_all_hosts(cluster, clients):
    shards = [TableShard(cluster.hosts[1].name, 1), cluster.hosts[2].name]
    table = clients[0].create_table(
        NAME, 2, 4, optimizer="rowwise_adagrad", sharding="columns", shards=shards
    )
    table.update(np.array([1, 1]), np.array([[2, 0, 0, 0]] * 2, np.float32), lr=1, eps=0)
    assert table.gather(np.arange(2)).tolist() == [[0, 0, 0, 0], [-2, 0, 0, 0]]
    table.update(np.array([1]), np.array([[0, 4, 4, 4]], np.float32), lr=1, eps=0)
    assert table.gather(np.array([1])).tolist() == [[-2, -1, -1, -1]]


@pytest.mark.parametrize("placement", ["whole", "rows", "columns"])
def test_a_bad_batch_changes_no_shard(cluster, clients, placement):
    table, model = spread_pair(clients[0], cluster.hosts, placement)
    grads = np.ones((3, DIM), np.float32)
    for bad in (-1, ROWS):
        with raises(tarena.OutOfRangeError, "ids[2]"):
            table.update(np.array([0, ROWS - 1, bad]), grads, lr=1)
    with raises(tarena.ArgumentError, "offset"):
        table.update(ALL[:4], grads, lr=1, offsets=np.array([0, 3, 2, 4]))
    model.check(table)


def payload_bytes(clients):
    return sum(peer["received_bytes"] for client in clients for peer in figures(client)["peers"])


@pytest.mark.parametrize("sharding", ["whole", "rows", "columns"])
def test_only_distinct_rows_and_pooled_sums_cross_the_wire(cluster, clients, sharding):
    row_bytes, overhead_bytes = 1024, 2048
    hosts = [host.name for host in cluster.hosts[1 : 2 if sharding == "whole" else 3]]
    table = clients[0].create_table(NAME, 2000, row_bytes // 4, sharding=sharding, shards=hosts)
    repeated, distinct = np.tile(np.arange(0, 2000, 40), 40), np.arange(2000)
    few_bags, many_bags = np.arange(0, 2001, 200), np.arange(0, 2001, 2)
    shares = 2 if sharding == "rows" else 1  # of a bag
    mixed = np.random.default_rng(0).permutation(distinct)
    grads = np.ones((2000, table.dim), np.float32)
    for call, rows, ids in (
        (lambda: table.gather(repeated), 50, 50),
        (lambda: table.write(repeated, grads), 50, 50),
        (lambda: table.update(repeated, grads, lr=1), 50, 50),
        (lambda: table.update(repeated, grads[:1000], lr=1, offsets=many_bags), 50, 50),
        (lambda: table.pool(mixed, few_bags), 10 * shares, 2000),
        (lambda: table.update(mixed, grads[:10], lr=1, offsets=few_bags), 10 * shares, 2000),
    ):
        before = payload_bytes(clients)
        call()
        least = rows * row_bytes + 4 * ids * (2 if sharding == "columns" else 1)
        assert least <= payload_bytes(clients) - before <= least + overhead_bytes


def test_the_lookups_of_a_submission_overlap_but_pass_no_change(cluster, clients):
    client, (_, slow, quick) = clients[0], cluster.hosts
    first, second, own = (
        client.create_table(host.name, ROWS, DIM, shards=[host.name], init=(value, value))
        for value, host in enumerate([slow, quick, cluster.hosts[0]], 1)
    )
    batch = client.batch().gather(first, ALL).gather(own, ALL)
    for _ in range(150):  # more than are sent at once
        batch.pool(second, ALL[:2], np.array([0, 2]))
    batch.update(second, ALL, np.ones((ROWS, DIM), np.float32), lr=-3).gather(second, ALL)
    before = received_bytes(client, quick)
    with frozen(slow):
        outcome = batch.run_async()
        wait_until(lambda: received_bytes(client, quick) - before >= 100 * DIM * 4)
        assert (clients[2].table(quick.name).gather(ALL) == 2).all()
    results = [rows for rows in outcome.result(HANG_GUARD_S) if rows is not None]
    assert [np.unique(rows).item() for rows in results] == [1, 3, *[4] * 150, 5]


def test_hosts_that_flood_each_other_with_lookups_answer_them_all(cluster, clients):
    """Each has more for the other than the transport keeps open, and each needs its ids fetched."""
    first, second, _ = cluster.hosts
    ids, threads = np.arange(512), 40
    pool = ThreadPoolExecutor(2 * threads)

    def create(client, name, host):
        options = {"sharding": "rows", "shards": [host.name] * len(ids), "init": (1, 1)}
        return client.create_table(name, len(ids), 1, **options)

    def flood(client, table):
        def count():
            return client.stats()["requests"]["table_calls"]["count"]

        before = count()
        futures = [pool.submit(table.gather, ids) for _ in range(threads)]
        wait_until(lambda: count() == before + threads)
        return futures

    tables = create(clients[0], "first", second), create(clients[1], "second", first)
    with frozen(second):
        futures = flood(clients[0], tables[0])
        with frozen(first):
            second.send_signal(signal.SIGCONT)
            futures += flood(clients[1], tables[1])
    pool.shutdown(wait=False)
    assert all(future.result(HANG_GUARD_S).all() for future in futures)


def test_any_host_opens_lists_and_deletes(cluster, clients):
    table, _ = spread_pair(clients[0], cluster.hosts, "rows", load_factor=0.5)
    own = clients[2].create_table("own", 3, 2)
    train(0, table)
    for client in clients:
        assert client.tables() == [own.info(), table.info()]
        with raises(tarena.TableExistsError, NAME):
            client.create_table(NAME, ROWS, DIM)
    assert [shard.host for shard in own.info().shards] == [cluster.hosts[2].name]
    shards = [(shard.host, shard.offset, shard.length) for shard in table.info().shards]
    names = [host.name for host in cluster.hosts]
    assert shards == [(names[2], 0, 234), (names[0], 234, 233), (names[1], 467, 233)]

    clients[1].delete_table(NAME)
    for client in clients:
        assert [info.name for info in client.tables()] == ["own"]
        with raises(tarena.NotFoundError, NAME):
            client.table(NAME)
    _, model = spread_pair(clients[2], cluster.hosts, "columns")
    with raises(tarena.NotFoundError, "deleted"):
        table.gather(ALL)
    model.check(clients[0].table(NAME))


def test_a_table_is_created_on_all_hosts_or_on_none(cluster, clients):
    first, second, third = (host.name for host in cluster.hosts)
    small = [TableShard(first, 10), TableShard(second, 10, 0.5)]
    for last, error, words in (
        (third, tarena.ArenaFullError, [third, "arena"]),
        (TableShard(third, load_factor=0.001), tarena.ArenaFullError, [third, "spill"]),
        ("nobody", tarena.ArgumentError, ["nobody", "member"]),
    ):
        with raises(error, NAME, *words):
            clients[1].create_table(NAME, 200_000, 256, sharding="rows", shards=[*small, last])
        assert [client.tables() for client in clients] == [[], [], []]
        wait_until(lambda: not any(client.stats()["arena"]["used_bytes"] for client in clients))
        assert cluster.records() == {}


def test_of_hosts_that_race_to_create_a_table_one_does(cluster, clients):
    def create(seed):
        options = {"exist_ok": True, "init": (0, 1), "seed": seed, **placed(cluster.hosts, "rows")}
        return clients[seed % 3].create_table(NAME, ROWS, DIM, **options)

    with ThreadPoolExecutor(6) as pool:
        tables = list(pool.map(create, range(6), timeout=HANG_GUARD_S))
    model = TableModel.of(tables[0])
    for table in tables:
        model.check(table)
    assert len(cluster.records()) == 1


@pytest.mark.parametrize(
    ("placement", "load_factor"), [("whole", 1), ("rows", 0.2), ("columns", 1), ("columns", 0.2)]
)
def test_updaters_on_all_hosts_lose_nothing_and_tear_nothing(
    cluster, clients, placement, load_factor
):
    """Each update adds 1 to all of the table."""
    options = placed(cluster.hosts, placement)
    clients[0].create_table(NAME, ROWS, DIM, load_factor=load_factor, **options)
    ones, acknowledged, enough = np.ones((ROWS, DIM), np.float32), [], threading.Event()

    def keep_updating(client):
        table = client.table(NAME)
        while not enough.is_set():
            acknowledged.append(table.update(ALL, ones, lr=-1))

    with ThreadPoolExecutor(3) as pool:
        updaters = [pool.submit(keep_updating, client) for client in clients]
        try:
            for client in clients * 4:
                table = client.table(NAME)
                least = len(acknowledged)
                rows = table.gather(ALL)
                assert (rows == rows[:, :1]).all()
                assert rows.min() >= least
                least = len(acknowledged)
                with client.read(NAME, version=table.snapshot(keep=20)) as reader:
                    steps = reader.get(f"{NAME}.steps")
                    assert steps >= least
                    assert (reader.get(f"{NAME}.weight") == steps).all()
        finally:
            enough.set()
        for updater in updaters:
            updater.result(HANG_GUARD_S)
    assert len(acknowledged) >= 12
    assert (table.gather(ALL) == len(acknowledged)).all()
    assert table.info().steps == len(acknowledged)


@pytest.mark.parametrize("placement", ["whole", "columns"])
def test_an_update_with_a_token_applies_once_from_whichever_host(cluster, clients, placement):
    _, model = spread_pair(clients[0], cluster.hosts, placement)
    tables = [client.table(NAME) for client in clients]
    for token in (1, 2, 1):
        train(token, *tables, token=token)
    train(1, model)
    train(2, model)
    model.check(tables[0])


def test_a_snapshot_is_restored_under_every_other_sharding(cluster, clients):
    table, model = spread_pair(clients[0], cluster.hosts, "empty_columns", "0", dtype="bfloat16")
    for turn, placement in enumerate(PLACEMENTS, 1):
        train(turn, table, model)
        version = table.snapshot("saved")
        client = clients[turn % 3]
        options = {"dtype": "bfloat16", "load_factor": 0.1 if turn % 2 else 1}
        table, _ = spread_pair(client, cluster.hosts, placement, str(turn), **options)
        table.restore("saved", version=version)
        model.check(table)


def test_a_snapshot_joins_the_dense_weights_of_other_hosts(cluster, clients):
    table, model = spread_pair(clients[1], cluster.hosts, "rows")
    train(0, table, model)
    saved = copy.deepcopy(model)

    def fill(writer):
        put_rows(writer, np.arange(6))
        if writer.rank == 1:
            writer.put_table(table)
            train(1, table, model)

    with clients[2].read("policy", version=publish(clients, fill)) as reader:
        assert reader.get("weight").tolist() == list(range(6))
        saved.check_snapshot(reader, NAME)
    model.check(table)


def test_the_placements_in_the_manual(cluster, clients):
    names = [host.name for host in cluster.hosts]
    code = examples("docs/tables.md")[1]
    for letter, name in zip("abc", names, strict=True):
        code = code.replace(f'"{letter}"', repr(name))
    run_example(code, c=clients[0], rows=ROWS, dim=64)
    hosts = {info.name: [shard.host for shard in info.shards] for info in clients[0].tables()}
    assert hosts == {"shops": names[1:2], "users": names, "items": names[:2]}
