"""The package's functions."""

import json
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, overload

from . import _native
from ._errors import InputError, KernelWarning
from ._inputs import Code, is_cuda_file, only, select
from ._kernels import Form

if TYPE_CHECKING:
    from ._arguments import Argument

Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true only if the kernels are the same."""

    verdict: Literal["same", "different", "undecided"]
    message: str
    tolerance: float | None = None
    """If they are the same, the largest relative tolerance that a float needed."""
    launch: dict[str, Any] | None = None
    """If they are different, a launch that shows it."""
    evidence: Literal["proof", "tests"] | None = None
    """If they are the same, how that is known."""

    def __bool__(self) -> bool:
        return self.verdict == "same"

    def __str__(self) -> str:
        return self.message


def decompile(
    code: Code,
    *,
    to: Literal["cuda", "hip", "ptx"] = "cuda",
    kernel: str | None = None,
    arch: str | None = None,
    form: Form | None = None,
    exact: bool = False,
    reroll: bool = True,
    check: bool = False,
    prove: bool = False,
    names: str | None = None,
) -> str:
    """The source of the chosen kernels. `names` is the text of a names file.

    If one is refused, differs under `check`, or has no proved form under `prove`, this raises `KernelError`.
    """
    source, notes = _native.decompile(select(code, kernel, arch, form), to, exact, reroll, check, prove, names)
    _warn(notes)
    return source


@overload
def translate(
    code: Code,
    *,
    gpu: str = ...,
    code_object: Literal[False] = ...,
    kernel: str | None = ...,
    arch: str | None = ...,
    form: Form | None = ...,
    exact: bool = ...,
    check: bool = ...,
    prove: bool = ...,
) -> str: ...
@overload
def translate(
    code: Code,
    *,
    gpu: str = ...,
    code_object: Literal[True],
    kernel: str | None = ...,
    arch: str | None = ...,
    form: Form | None = ...,
    exact: bool = ...,
    check: bool = ...,
    prove: bool = ...,
) -> bytes: ...
def translate(
    code: Code,
    *,
    gpu: str = "gfx1100",
    code_object: bool = False,
    kernel: str | None = None,
    arch: str | None = None,
    form: Form | None = None,
    exact: bool = False,
    check: bool = False,
    prove: bool = False,
) -> str | bytes:
    """The chosen kernels for an AMD GPU: as assembly, or as a code object that `hipModuleLoad` takes."""
    result, notes = _native.translate(select(code, kernel, arch, form), gpu, code_object, exact, check, prove)
    _warn(notes)
    return result if code_object else result.decode(errors="replace")


def compile(source: str, *, to: Form = "ptx", arch: str | None = None, time_limit: float = 60) -> str:
    """Builds CUDA source with the real compilers, within limits, into text that the other functions read."""
    return _native.compile(source, to, arch, time_limit)


def check(
    first: Code,
    second: Code,
    *,
    kernel: str | None = None,
    arch: str | None = None,
    form: Form | None = None,
    launch: Mapping[str, Any] | os.PathLike[str] | None = None,
    exact: bool = False,
    fit_buffers: bool = False,
    seed: int = 0,
    prove: bool = False,
    time_limit: float | None = None,
) -> Verdict:
    """Compares a kernel of each input, by a proof or else by running both on the CPU. The first is taken to be right.

    `launch` is a launch file, or its contents. Without it, launches are made to suit the kernels. With `prove` they are
    the same only by a proof. Tests that take more than `time_limit` seconds leave them undecided.
    """
    given = None
    if launch is not None:
        contents, folder = _read_launch(launch)
        given, kernel = (json.dumps(contents), folder), kernel or contents.get("kernel")
    # Source is built for the architecture of the other side, so that side is read first.
    codes, names, early = (first, second), (kernel, None), int(is_cuda_file(first))
    sides = {early: select(codes[early], names[early], arch, None if is_cuda_file(codes[early]) else form)}
    late = 1 - early
    if is_cuda_file(codes[late]):
        built_for = next(filter(None, (it.nvcc_architecture for it in sides[early])), None)
        sides[late] = select(codes[late], names[late], arch or built_for, None)
    else:
        sides[late] = select(codes[late], names[late], arch, form)
    return Verdict(**_native.check(only(sides[0]), sides[1], given, exact, fit_buffers, seed, prove, time_limit))


def run(
    code: Code,
    grid: Shape,
    block: Shape,
    args: Sequence["Argument"],
    *,
    shared: int = 0,
    kernel: str | None = None,
    arch: str | None = None,
    form: Form | None = None,
    budget: int | None = None,
    races: bool = True,
) -> str:
    """Runs a kernel on the CPU, changes the arrays in `args` in place, and gives what it printed.

    An argument is an array, a NumPy scalar, a tuple for a struct, or `None` for a null pointer. `shared` is the bytes
    of dynamic shared memory. A fault raises `KernelError`, and leaves the arrays as they were. A data race gives a
    `KernelWarning`, unless `races` is false.
    """
    # NumPy is slow to import, and the command does not need it.
    from ._arguments import Arguments

    chosen, arguments = only(select(code, kernel, arch, form)), Arguments(args)
    launch = {"grid": _sizes(grid), "block": _sizes(block), "shared": operator.index(shared), **arguments.launch()}
    buffers, printed, notes = _native.run(chosen, json.dumps(launch), list(arguments.files()), budget, races)
    _warn(notes)
    arguments.update(buffers)
    return printed


def _read_launch(launch: Mapping[str, Any] | os.PathLike[str]) -> tuple[dict[str, Any], Path]:
    """Also gives the folder of the files that it names."""
    if isinstance(launch, Mapping):
        return dict(launch), Path()
    try:
        return dict(json.loads(Path(launch).read_bytes())), Path(launch).parent
    except (TypeError, ValueError) as error:
        raise InputError(f"`{launch}` is not a launch file: {error}") from error


def _sizes(shape: Shape) -> list[int]:
    return [operator.index(size) for size in (shape if isinstance(shape, Sequence) else [shape])]


def _warn(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        warnings.warn(note, KernelWarning, stacklevel=3)
