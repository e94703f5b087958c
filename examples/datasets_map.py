"""Answers and scores a data set's rows with Hugging Face's `datasets`, in several processes.

Usage: python datasets_map.py INPUT.parquet OUTPUT.parquet PROCESSES
"""

import sys
from collections import Counter

import datasets

import reloom


def main(source: str, target: str, processes: str) -> None:
    rows = datasets.load_dataset("parquet", data_files=source, split="train")
    rows = rows.map(reloom.dataset.predict, batched=True, batch_size=64, num_proc=int(processes))
    rows = rows.map(reloom.dataset.score, batched=True, batch_size=8, num_proc=int(processes))
    rows.to_parquet(target)
    print(dict(Counter(rows["verdict"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
