"""Times reloom beside NVIDIA's tools in one run, on one thread each, and shows how its cost grows.

    python scripts/benchmark_speed.py target/release/reloom --ptx FOLDER... --library FILE

ptxas and cuobjdump are taken from beside `nvcc` in CUDA_HOME.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

GROWTH = 10


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s and {self.mebibytes:.0f} MiB"


def measure(*command: str | Path) -> Cost:
    """CPU time and peak memory. A kernel that reloom refuses counts as a failure."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def tool(name: str) -> Path:
    return Path(os.environ["CUDA_HOME"]) / "bin" / name


def decompile(reloom: Path, inputs: list[Path], scratch: Path) -> Cost:
    return measure(reloom, "decompile", "-j1", *inputs, "-o", f"{scratch / 'answers'}/")


def against_ptxas(reloom: Path, folder: Path, scratch: Path) -> None:
    inputs = sorted(folder.glob("*.ptx"))
    theirs = 0.0
    for path in inputs:
        target = re.findall(r"\.target\s+(sm_\w+)", path.read_text())[0]
        theirs += measure(tool("ptxas"), f"-arch={target}", path, "-o", scratch / "out.cubin").seconds
    ours = decompile(reloom, inputs, scratch)
    print(f"{folder}: reloom {ours}, ptxas {theirs:.2f} s: {theirs / ours.seconds:.1f} times as fast")


def against_cuobjdump(reloom: Path, library: Path) -> None:
    ours = min(measure(reloom, "list", "-j1", library).seconds for _ in range(5))
    theirs = min(measure(tool("cuobjdump"), "-res-usage", library).seconds for _ in range(5))
    print(f"{library}: list {ours:.3f} s, cuobjdump {theirs:.3f} s: {theirs / ours:.1f} times as fast")


def unrolled(name: str, copies: int) -> str:
    """A dot product, and then a scaled copy, each unrolled."""
    steps = [
        f"ld.global.f32 %a, [%x+{4 * at}]; ld.global.f32 %b, [%y+{512 * at}]; fma.rn.f32 %sum, %a, %b, %sum;"
        for at in range(copies)
    ]
    steps += [
        f"ld.global.f32 %a, [%x+{4 * at}]; mul.f32 %a, %a, %sum; st.global.f32 [%y+{512 * at}], %a;"
        for at in range(copies)
    ]
    head = f""".visible .entry {name}(.param .u64 x, .param .u64 y) {{
        .reg .f32 %a, %b, %sum; .reg .b32 %id; .reg .b64 %x, %y;
        ld.param.u64 %x, [x]; ld.param.u64 %y, [y];
        mov.u32 %id, %tid.x; mad.wide.u32 %y, %id, 4, %y; mov.f32 %sum, 0f00000000;"""
    return "\n".join([head, *steps, "ret; }\n"])


def growth(reloom: Path, what: str, texts: list[str], scratch: Path) -> None:
    costs = []
    for text in texts:
        (scratch / "grown.ptx").write_text(text)
        costs.append(decompile(reloom, [scratch / "grown.ptx"], scratch))
    small, large = costs
    time, memory = large.seconds / small.seconds, large.mebibytes / small.mebibytes
    print(f"{GROWTH} times {what}: {time:.1f} times the time, {memory:.1f} times the memory ({small}; {large})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reloom", type=Path)
    parser.add_argument("--ptx", type=Path, nargs="*", default=[], help="folders of PTX, each timed beside ptxas")
    parser.add_argument("--library", type=Path, help="a binary to list")
    arguments = parser.parse_args()
    reloom = arguments.reloom.resolve()
    with tempfile.TemporaryDirectory() as name:
        scratch, sizes = Path(name), (1, GROWTH)
        for folder in arguments.ptx:
            against_ptxas(reloom, folder, scratch)
        if arguments.library:
            against_cuobjdump(reloom, arguments.library)
        modules = ["".join(unrolled(f"k{at}", 32) for at in range(200 * size)) for size in sizes]
        growth(reloom, "the kernels", modules, scratch)
        growth(reloom, "the unrolling", [unrolled("k", 2000 * size) for size in sizes], scratch)


if __name__ == "__main__":
    main()
