"""Measures reloom on a seeded sample of the kernels in some libraries that are too large to go through whole.

    python scripts/benchmark_sample.py target/release/reloom FOLDER LIBRARY... --arch sm_80,sm_90a --count 300

Each copy of a kernel's SASS that is no stub is equally likely. NVIDIA's tools are taken from CUDA_HOME. FOLDER keeps
the answers, the messages and the result of each step, so a run that is stopped goes on where it was.
"""

import argparse
import json
import os
import random
import re
import signal
import statistics
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMED_OUT = -signal.SIGXCPU


def tool(name: str) -> Path:
    return Path(os.environ["CUDA_HOME"]) / "bin" / name


@dataclass
class Kernel:
    library: Path
    listing: dict[str, Any]
    copy: dict[str, Any]

    def choice(self) -> list[str]:
        return ["--kernel", self.listing["id"], "--arch", self.copy["architecture"], "--from", "sass", "-j1"]

    def stem(self) -> str:
        return f"{self.listing['id'][1:]}.{self.copy['architecture']}"


@dataclass
class Benchmark:
    reloom: Path
    folder: Path
    seconds: int
    check_seconds: int

    def step(self, name: str, *command: str | Path, seconds: int | None = None) -> tuple[int, str]:
        """The exit status and the output. Messages go to `name.log`. The limit is on each process's processor time."""
        result, log = self.folder / f"{name}.json", self.folder / f"{name}.log"
        if not result.exists():
            seconds = seconds or self.seconds
            limited = ["prlimit", "--core=0", f"--cpu={seconds}:{seconds + 1}", *command]
            with log.open("w") as messages:
                done = subprocess.run(
                    limited, cwd=self.folder, stdout=subprocess.PIPE, stderr=messages, text=True, check=False
                )
            result.write_text(json.dumps([done.returncode, done.stdout]))
        status, output = json.loads(result.read_text())
        return status, output

    def kernels(self, path: Path) -> list[Kernel]:
        lines = self.step(f"{path.name}.list", self.reloom, "list", "--json", "--from", "sass", path)[1].splitlines()
        return [Kernel(path, it, copy) for it in map(json.loads, lines) for copy in it["copies"] if not copy["stub"]]

    def stack_bytes(self, path: Path, kernel: Kernel) -> int:
        usage = self.step(f"{path.name}.usage", tool("cuobjdump"), "-res-usage", path)[1]
        # A family's architecture, as sm_100f, is listed by its number alone.
        number = kernel.copy["architecture"].rstrip("af")
        modules = [it for it in usage.split("arch = ") if path != kernel.library or it.startswith(number)]
        pattern = rf"Function {re.escape(kernel.listing['symbol'])}:\n.*STACK:(\d+)"
        return max(int(it) for it in re.findall(pattern, "".join(modules)))

    def verdict(self, name: str, *sides: str | Path) -> str:
        status, output = self.step(name, self.reloom, "check", "--json", *sides, seconds=self.check_seconds)
        if status == TIMED_OUT:
            return "check out of time"
        return str(json.loads(output)["verdict"]) if output else "check refused"

    def rebuild(self, kernel: Kernel, check: bool) -> dict[str, float]:
        stem = kernel.stem()
        source, cubin = self.folder / f"{stem}.cu", self.folder / f"{stem}.cubin"
        if self.step(stem, self.reloom, "decompile", kernel.library, *kernel.choice(), "--explain", "-o", source)[0]:
            return {}
        messages = (self.folder / f"{stem}.log").read_text()
        found: dict[str, float] = {"decompiled": 1, "proved": "not proved" not in messages}
        target = f"-arch={kernel.copy['architecture']}"
        if self.step(f"{stem}.nvcc", tool("nvcc"), "-w", "-cubin", target, source, "-o", cubin)[0]:
            return found
        for rebuilt in self.kernels(cubin):
            if rebuilt.listing["symbol"] == kernel.listing["symbol"]:
                found["rebuilt with its symbol"] = 1
                before, after = (self.stack_bytes(it, kernel) for it in (kernel.library, cubin))
                found["with a larger stack"] = after > before
                found |= {f"ratio of {it}": rebuilt.copy[it] / kernel.copy[it] for it in ("code_bytes", "registers")}
        if check:
            found[self.verdict(f"{stem}.check", kernel.library, cubin, *kernel.choice())] = 1
        return found

    def translate(self, kernel: Kernel, gpu: str, check: bool) -> dict[str, float]:
        stem = f"{kernel.stem()}.{gpu}"
        built = self.folder / f"{stem}.hsaco"
        if self.step(stem, self.reloom, "translate", kernel.library, *kernel.choice(), "--gpu", gpu, "-o", built)[0]:
            return {}
        found: dict[str, float] = {"translated": 1}
        if check:
            source = ["--kernel", kernel.listing["id"], "--arch-a", kernel.copy["architecture"], "-j1"]
            found[self.verdict(f"{stem}.check", kernel.library, built, *source)] = 1
        return found


def report(title: str, results: list[dict[str, float]]) -> None:
    print(f"{title}: {len(results)} kernels")
    counts = Counter(name for it in results for name, value in it.items() if value)
    for name, count in sorted(counts.items()):
        if name.startswith("ratio"):
            ratios = sorted(it[name] for it in results if name in it)
            print(f"  {name}: {statistics.median(ratios):.2f} / {ratios[len(ratios) * 9 // 10]:.2f}")
        else:
            print(f"  {name}: {count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, count in (("reloom", None), ("folder", None), ("libraries", "+")):
        parser.add_argument(name, nargs=count, type=lambda text: Path(text).resolve())
    parser.add_argument("--arch", required=True, type=lambda text: text.split(","), metavar="sm_NN,...")
    parser.add_argument("--count", type=int, default=300, help="a smaller sample is the start of a larger one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpu", help="translate for this AMD GPU, and do not rebuild")
    parser.add_argument("--check", action="store_true", help="check each result against its input")
    parser.add_argument("--seconds", type=int, default=120, help="the limit on each step")
    parser.add_argument("--check-seconds", type=int, default=120, help="the limit on a check")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments.reloom, arguments.folder, arguments.seconds, arguments.check_seconds)
    kernels = [it for path in arguments.libraries for it in benchmark.kernels(path)]
    kernels = [it for it in kernels if it.copy["architecture"] in arguments.arch]
    random.Random(arguments.seed).shuffle(kernels)
    sample = kernels[: arguments.count]

    def measure(kernel: Kernel) -> dict[str, float]:
        if arguments.gpu:
            return benchmark.translate(kernel, arguments.gpu, arguments.check)
        return benchmark.rebuild(kernel, arguments.check)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(measure, sample))
    for path in arguments.libraries:
        report(path.name, [result for kernel, result in zip(sample, results, strict=True) if kernel.library == path])
    report(f"Sampled from {len(kernels)}", results)


if __name__ == "__main__":
    main()
