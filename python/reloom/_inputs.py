"""Reads what a caller passes as code."""

import os
from pathlib import Path
from typing import TypeAlias

from . import _native
from ._errors import InputError

Code: TypeAlias = str | bytes | bytearray | memoryview | os.PathLike[str]


def is_cuda_file(code: Code) -> bool:
    return isinstance(code, os.PathLike) and Path(code).suffix.lower() == ".cu"


def read(code: Code, arch: str | None = None) -> _native.Input:
    """A `.cu` file is built for `arch`. Text is never taken for a file's name, since it may come from a data set."""
    if isinstance(code, os.PathLike):
        path = Path(code)
        if is_cuda_file(path):
            return _native.Input.compile(path, path.read_bytes(), arch)
        return _native.Input(os.fsencode(path).decode(errors="replace"), path.read_bytes())
    if isinstance(code, bytes | bytearray | memoryview):
        return _native.Input("<bytes>", bytes(code))
    if not isinstance(code, str):
        raise TypeError(f"code must be str, bytes or a path, not {type(code).__name__}")
    try:
        return _native.Input("<string>", code.encode(errors="replace"))
    except InputError as error:
        if "__global__" in code:
            raise InputError("this is CUDA source; `reloom.compile` makes PTX of it") from error
        if code.strip() and "\n" not in code and ";" not in code:
            raise InputError(f"{code[:200]!r} is not code; to read a file, pass a `pathlib.Path`") from error
        raise


def select(code: Code, kernel: str | None, arch: str | None, form: str | None) -> list[_native.Kernel]:
    return read(code, arch).kernels(kernel, arch, form)


def only(kernels: list[_native.Kernel]) -> _native.Kernel:
    if len(kernels) > 1:
        raise InputError(f"{len(kernels)} kernels fit; choose one, as with kernel={kernels[0].symbol!r}")
    return kernels[0]
