"""Ray's object store, from the driver of a local cluster. Its argument is a scratch folder."""

import os
import sys
import time

import numpy as np
import protocol

STORE_BYTES = 1 << 30


def main() -> None:
    protocol.isolate()
    answers = protocol.take_output()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    def put(source: np.ndarray, count: int) -> float:
        # Each object is freed before the next put, which so finds pages that are mapped already.
        elapsed = 0.0
        for _ in range(count):
            start = time.perf_counter()
            reference = ray.put(source)
            elapsed += time.perf_counter() - start
            protocol.check(ray.get(reference), source)
            del reference
        return elapsed

    def get(source: np.ndarray, count: int) -> float:
        reference = ray.put(source)
        start = time.perf_counter()
        for _ in range(count):
            result = ray.get(reference)
        elapsed = time.perf_counter() - start
        protocol.check(result, source)
        return elapsed

    ray.init(
        address="local",
        num_cpus=0,  # no idle task workers, which would only take time from the driver
        object_store_memory=STORE_BYTES,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=sys.argv[1],
    )
    try:
        protocol.serve(answers, f"Ray {ray.__version__}", {"put": put, "get": get})
    finally:
        ray.shutdown()


if __name__ == "__main__":
    main()
