"""What an input holds, and what changed between two."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from . import _native
from ._inputs import Code, is_cuda_file, read

Form: TypeAlias = Literal["ptx", "sass", "amd"]
Outcome: TypeAlias = Literal["same", "changed", "added", "removed", "undecided"]


@dataclass(frozen=True)
class KernelInfo:
    """One copy of a kernel. What the input does not say is `None`. Only the first six fields are compared."""

    name: str
    symbol: str
    arch: str | None
    form: Form
    registers: int | None
    shared_bytes: int | None
    family: str = field(default="", compare=False)
    """The name without template arguments, and without namespaces that only give a version."""
    id: str = field(default="", compare=False)
    """A short word for the symbol, which `kernel=` takes too."""
    code_bytes: int | None = field(default=None, compare=False)
    stub: bool = field(default=False, compare=False)
    """It is known to store nothing."""
    module: int = field(default=1, compare=False)
    file: str | None = field(default=None, compare=False)
    """Where in a wheel the module is."""
    parameters: tuple[tuple[int, int], ...] | None = field(default=None, compare=False)
    """The offset and the size of each."""
    variables: tuple[tuple[str, Literal["global", "constant"], int], ...] = field(default=(), compare=False)
    """The symbol, the space and the size of each variable of the module."""


@dataclass(frozen=True)
class Change:
    """What became of one kernel. `a` and `b` are the copies that were compared."""

    outcome: Outcome
    reason: str | None
    a: KernelInfo | None
    b: KernelInfo | None
    diff: str | None
    """The hunks of a unified diff, where the source differs."""


def kernels(
    code: Code, *, kernel: str | None = None, arch: str | None = None, form: Form | None = None
) -> list[KernelInfo]:
    """Every copy of the chosen kernels, in the order of the input."""
    return [KernelInfo(**fields) for fields in read(code, arch).listed(kernel, arch, form)]


def diff(
    a: Code,
    b: Code,
    *,
    kernel: str | None = None,
    arch: str | tuple[str | None, str | None] | None = None,
    form: Form | None = None,
    exact: bool = False,
) -> list[Change]:
    """What changed in each kernel from `a` to `b`. `arch` may be a pair, with one for each."""
    first, second = (
        (read(code, own), own, None if is_cuda_file(code) else form)
        for code, own in zip((a, b), arch if isinstance(arch, tuple) else (arch, arch), strict=True)
    )
    changes = []
    for outcome, reason, sides, hunks in _native.diff([first, second], kernel, exact):
        old, new = (None if fields is None else KernelInfo(**fields) for fields in sides)
        changes.append(Change(outcome, reason, old, new, hunks))
    return changes
