from pathlib import Path
from typing import Any, Literal, TypeAlias, final

__all__ = [
    "VERSION",
    "Input",
    "Kernel",
    "Scorer",
    "check",
    "command",
    "compile",
    "decompile",
    "diff",
    "infer_schema",
    "predict_row",
    "run",
    "set_tool_folders",
    "translate",
]

VERSION: str

_Outcome: TypeAlias = Literal["same", "changed", "added", "removed", "undecided"]
_Cells: TypeAlias = tuple[str | None, ...]

@final
class Kernel:
    @property
    def symbol(self) -> str: ...
    @property
    def nvcc_architecture(self) -> str | None: ...

@final
class Input:
    def __new__(cls, name: str, data: bytes) -> Input: ...
    @staticmethod
    def compile(path: Path, source: bytes, arch: str | None) -> Input: ...
    def listed(self, kernel: str | None, arch: str | None, form: str | None) -> list[dict[str, Any]]: ...
    def kernels(self, kernel: str | None, arch: str | None, form: str | None) -> list[Kernel]: ...

@final
class Scorer:
    def __new__(cls, schema: str, arch: str | None, time_limit: float, allow_files: bool) -> Scorer: ...
    def score(self, cells: _Cells, column: str, answer: str | None) -> str: ...

def check(
    first: Kernel,
    second: list[Kernel],
    launch: tuple[str, Path] | None,
    exact: bool,
    fit_buffers: bool,
    seed: int,
    prove: bool,
    time_limit: float | None,
) -> dict[str, Any]: ...
def command(words: list[str]) -> int: ...
def compile(source: str, to: str, arch: str | None, time_limit: float) -> str: ...
def decompile(
    kernels: list[Kernel], to: str, exact: bool, reroll: bool, check: bool, prove: bool, names: str | None
) -> tuple[str, list[str]]: ...
def diff(
    sides: list[tuple[Input, str | None, str | None]], kernel: str | None, exact: bool
) -> list[tuple[_Outcome, str | None, list[dict[str, Any] | None], str | None]]: ...
def infer_schema(columns: list[str], chosen: str | None) -> tuple[str, str, str]: ...
def predict_row(schema: str, cells: _Cells) -> tuple[str, str]: ...
def run(
    kernel: Kernel, launch: str, files: list[bytes], budget: int | None, races: bool
) -> tuple[list[bytes], str, list[str]]: ...
def set_tool_folders(folders: list[Path]) -> None: ...
def translate(
    kernels: list[Kernel], gpu: str, code_object: bool, exact: bool, check: bool, prove: bool
) -> tuple[bytes, list[str]]: ...
