"""Counts how many of a library's kernels decompile, rebuild, translate and check the same.

    python scripts/benchmark_library.py target/release/reloom LIBRARY FOLDER ptx sm_86 --against sm_86

NVIDIA's tools are taken from beside `nvcc` in CUDA_HOME. FOLDER keeps the modules, the answers and every message.
"""

import argparse
import json
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


def run(*command: str | Path, folder: Path) -> subprocess.CompletedProcess[str]:
    with (folder / "messages.txt").open("a") as messages:
        return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=messages, text=True, check=False)


def tool(name: str) -> Path:
    return Path(os.environ["CUDA_HOME"]) / "bin" / name


@dataclass
class Module:
    path: Path
    architecture: str
    symbols: list[str]

    def made(self, suffix: str) -> Path:
        return self.path.with_suffix(suffix)

    def text(self) -> Path:
        """A cubin's listing is kept, since nvdisasm takes as long as reloom does."""
        if self.path.suffix == ".ptx":
            return self.path
        if not self.made(".sass").exists():
            self.made(".sass").write_text(run(tool("nvdisasm"), "-hex", self.path, folder=self.path.parent).stdout)
        return self.made(".sass")


@dataclass
class Benchmark:
    reloom: Path
    library: Path
    folder: Path

    def symbols(self, path: Path) -> list[str]:
        lines = run(self.reloom, "list", "--json", path, folder=path.parent).stdout.splitlines()
        return [json.loads(line)["symbol"] for line in lines]

    def modules(self, form: str) -> list[Module]:
        """`form` is `ptx`, or the architecture of some SASS."""
        folder = self.folder / form
        folder.mkdir(parents=True, exist_ok=True)
        option, ending = ("-xptx", ".ptx") if form == "ptx" else ("-xelf", f".{form}.cubin")
        run(tool("cuobjdump"), option, ending, self.library, folder=folder)
        paths = sorted(path for path in folder.glob(f"*{ending}") if ".answer." not in path.name)
        modules = [Module(path, path.suffixes[-2][1:], self.symbols(path)) for path in paths]
        return [module for module in modules if module.symbols]

    def rebuild(self, form: str) -> None:
        """A module's kernels are built as one file, so one that does not build loses them all."""
        total = decompiled = rebuilt = 0
        for module in self.modules(form):
            source, ptx, cubin = (module.made(f".answer.{kind}") for kind in ("cu", "ptx", "elf"))
            for stale in (source, ptx, cubin):
                stale.unlink(missing_ok=True)
            folder, target = source.parent, f"-arch={module.architecture}"
            run(self.reloom, "decompile", "-j1", module.text(), "-o", source, folder=folder)
            run(tool("nvcc"), "-w", target, "-ptx", source, "-o", ptx, folder=folder)
            run(tool("ptxas"), target, ptx, "-o", cubin, folder=folder)
            total += len(module.symbols)
            decompiled += len(re.findall(r"__global__[^;{]*\{", source.read_text())) if source.exists() else 0
            rebuilt += len(set(module.symbols) & set(self.symbols(cubin)))
        print(f"{form}: {total} kernels, {decompiled} decompile, {rebuilt} rebuild with their symbol", flush=True)

    def translate(self, form: str) -> None:
        total = translated = 0
        for module in self.modules(form):
            folder = module.made(".gfx1100")
            for stale in folder.glob("*.hsaco"):
                stale.unlink()
            run(self.reloom, "translate", "-j1", "--hsaco", module.text(), "-o", f"{folder}/", folder=folder.parent)
            total += len(module.symbols)
            translated += len(list(folder.glob("*.hsaco")))
        print(f"{form}: {total} kernels, {translated} translate to gfx1100", flush=True)

    def check(self, title: str, pairs: list[tuple[Module, Path]]) -> None:
        verdicts: Counter[str] = Counter()
        with (self.folder / f"{title}.jsonl".replace(" ", "-")).open("w") as log:
            for module, other in pairs:
                lines = run(self.reloom, "check", "-j1", "--json", module.text(), other, folder=self.folder).stdout
                print(lines, end="", file=log, flush=True)
                found = [json.loads(line)["verdict"] for line in lines.splitlines()]
                verdicts.update(found + ["refused"] * (len(module.symbols) - len(found)))
        counts = ", ".join(f"{count} {word}" for word, count in verdicts.most_common())
        print(f"{title}: {verdicts.total()} kernels, {counts}", flush=True)

    def check_answers(self, form: str) -> None:
        self.check(f"{form} against its answer", [(it, it.made(".answer.ptx")) for it in self.modules(form)])

    def check_ptx(self, form: str) -> None:
        twins = {frozenset(it.symbols): it for it in self.modules(form)}
        self.check(f"ptx against {form}", [(it, twins[frozenset(it.symbols)].text()) for it in self.modules("ptx")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("reloom", "library", "folder"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("forms", nargs="*", help="`ptx` or `sm_NN`: each is rebuilt, and checked against its answer")
    parser.add_argument("--against", metavar="sm_NN", help="check the PTX against this SASS")
    parser.add_argument("--translate", metavar="FORM", help="translate this form to gfx1100")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.reloom, arguments.library, arguments.folder)
    for form in arguments.forms:
        benchmark.rebuild(form)
        benchmark.check_answers(form)
    if arguments.against:
        benchmark.check_ptx(arguments.against)
    if arguments.translate:
        benchmark.translate(arguments.translate)


if __name__ == "__main__":
    main()
