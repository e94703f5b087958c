from pathlib import Path
from typing import Any, Literal, final

__all__ = [
    "VERSION",
    "Input",
    "Kernel",
    "check",
    "command",
    "compile",
    "decompile",
    "infer_schema",
    "predict_row",
    "run",
    "score_row",
    "set_tool_folders",
    "translate",
]

VERSION: str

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
    def listed(self) -> list[tuple[str, str, str | None, Literal["ptx", "sass", "amd"], int | None, int | None]]: ...
    def kernels(self, kernel: str | None, arch: str | None, form: str | None) -> list[Kernel]: ...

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
def infer_schema(columns: list[str], chosen: str | None) -> tuple[str, str, str]: ...
def predict_row(schema: str, input: str | None) -> tuple[str, str]: ...
def run(
    kernel: Kernel, launch: str, files: list[bytes], budget: int | None, races: bool
) -> tuple[list[bytes], str, list[str]]: ...
def score_row(
    schema: str, cells: tuple[str | None, str | None, str | None], column: str, arch: str | None, time_limit: float
) -> str: ...
def set_tool_folders(folders: list[Path]) -> None: ...
def translate(
    kernels: list[Kernel], gpu: str, code_object: bool, exact: bool, check: bool, prove: bool
) -> tuple[bytes, list[str]]: ...
