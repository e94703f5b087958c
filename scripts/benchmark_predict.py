"""Measures how the memory of `reloom dataset predict` grows with the rows, and how its speed grows with threads.

The rows cycle through the shortest kernels of a ptx-cuda data set, each copy with a name of its own.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

GROUP_ROWS = 1000


def write_rows(kernels: list[dict[str, str]], count: int, path: Path) -> None:
    def row(number: int) -> dict[str, str]:
        kernel = kernels[number % len(kernels)]
        symbol = kernel["input"].split("(")[0].split()[-1]
        return {
            "input": kernel["input"].replace(symbol, f"kernel{number}"),
            "output": f"{kernel['output']}// {number}\n",
        }

    with pq.ParquetWriter(path, pa.schema({"input": pa.string(), "output": pa.string()})) as writer:
        for start in range(0, count, GROUP_ROWS):
            writer.write(pa.Table.from_pylist([row(it) for it in range(start, min(count, start + GROUP_ROWS))]))


def predict(reloom: str, rows: Path, threads: int) -> tuple[float, float]:
    """Gives the seconds and the peak resident MiB."""
    command = [reloom, "dataset", "predict", str(rows), "-o", f"{rows}.out.parquet", "-j", str(threads)]
    start, peak = time.monotonic(), 0.0
    with subprocess.Popen(command) as process:
        # The peak that `wait4` gives would include this process, from before the child's `exec`.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().split()
            peak = int(status[status.index("VmHWM:") + 1]) / 1024 if "VmHWM:" in status else peak
            time.sleep(0.02)
    if process.returncode:
        sys.exit("predict failed")
    return time.monotonic() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["memory", "threads"])
    parser.add_argument("reloom", help="the program")
    parser.add_argument("data", help="a Parquet file from `reloom dataset build --schema ptx-cuda`")
    parser.add_argument("--kernels", type=int, default=20, help="how many kernels to cycle through")
    parser.add_argument("--rows", type=int, default=10_000, help="`memory` also runs ten times as many")
    arguments = parser.parse_args()
    kernels = sorted(pq.read_table(arguments.data).to_pylist(), key=lambda row: len(row["input"]))[: arguments.kernels]
    print(f"{len(kernels)} kernels of {len(kernels[0]['input'])} to {len(kernels[-1]['input'])} characters")
    runs = {"memory": [(1, 2), (10, 2)], "threads": [(1, 1), (1, 2)]}[arguments.measure]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for factor, threads in runs:
            count, rows = arguments.rows * factor, Path(folder, "rows.parquet")
            write_rows(kernels, count, rows)
            seconds, peak = predict(arguments.reloom, rows, threads)
            print(f"{count} rows, -j {threads}: {seconds:.1f} s, {peak:.1f} MiB", flush=True)
            results.append((seconds, peak))
    (first_seconds, first_peak), (seconds, peak) = results
    if arguments.measure == "memory":
        print(f"ten times the rows take {peak / first_peak:.2f} times the memory")
    else:
        print(f"two threads are {first_seconds / seconds:.2f} times as fast as one")


if __name__ == "__main__":
    main()
