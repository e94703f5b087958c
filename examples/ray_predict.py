"""Answers a data set's rows on a Ray cluster. Every node needs reloom installed.

Usage: RAY_ADDRESS=auto python ray_predict.py INPUT OUTPUT_FOLDER
"""

import sys

import ray

import reloom


def main(source: str, target: str) -> None:
    # Ray gives each task one core, so reloom should not start a thread for every core of the node.
    ray.init(runtime_env={"env_vars": {"RAYON_NUM_THREADS": "1"}})
    rows = ray.data.read_parquet(source)
    rows.map_batches(reloom.dataset.predict, batch_size=64).write_parquet(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
