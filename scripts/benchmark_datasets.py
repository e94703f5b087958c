"""Measures what `reloom dataset score` adds to nvcc's time, and the rate and the memory of `reloom dataset generate`.

Times are of the processor, with every child's, so that other work on the machine changes them little.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(command: list[str], folder: str) -> tuple[float, float]:
    """Gives the seconds, and the peak resident MiB of the program without its children."""
    before, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0.0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().split()
            peak = int(status[status.index("VmHWM:") + 1]) / 1024 if "VmHWM:" in status else peak
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def score(reloom: str, rows: Path, folder: str) -> None:
    nvcc = shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME')}/bin:{os.environ['PATH']}") or sys.exit("no nvcc")
    answers, compiling = [json.loads(line)["prediction"] for line in rows.open()], 0.0
    for answer in answers:
        Path(folder, "kernel.cu").write_text(answer)
        compiling += run([nvcc, "-cubin", "-w", "-arch=sm_80", "kernel.cu"], folder)[0]
    scoring, _ = run([reloom, "dataset", "score", str(rows), "-j", "1"], folder)
    print(f"{len(answers)} answers: nvcc {compiling:.1f} s, score {scoring:.1f} s, {scoring / compiling:.2f} times")


def generate(reloom: str, schema: str, counts: list[int], folder: str) -> None:
    for count in counts:
        options = ["--schema", schema, "-n", str(count), "-o", f"{count}.parquet", "-j", "1"]
        seconds, peak = run([reloom, "dataset", "generate", *options], folder)
        print(f"{count} rows: {count / seconds:.1f} a second on one core, {peak:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reloom", type=os.path.abspath, help="the program")
    commands = parser.add_subparsers(dest="measure", required=True)
    commands.add_parser("score").add_argument("rows", type=Path, help="JSON Lines of ptx-cuda from `dataset predict`")
    generating = commands.add_parser("generate")
    generating.add_argument("schema")
    generating.add_argument("counts", type=int, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "score":
            score(arguments.reloom, arguments.rows.resolve(), folder)
        else:
            generate(arguments.reloom, arguments.schema, arguments.counts, folder)


if __name__ == "__main__":
    main()
