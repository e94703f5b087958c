"""Decompiles GPU kernels, runs them on a CPU, and checks that two agree.

A `str` or `bytes` is the code itself, and a `pathlib.Path` names a file.
"""

from . import _native, _tools, dataset
from ._api import KernelInfo, Verdict, check, compile, decompile, kernels, run, translate
from ._errors import Error, InputError, KernelError, KernelWarning

__all__ = [
    "Error",
    "InputError",
    "KernelError",
    "KernelInfo",
    "KernelWarning",
    "Verdict",
    "check",
    "compile",
    "dataset",
    "decompile",
    "kernels",
    "run",
    "translate",
]
__version__ = _native.VERSION

_native.set_tool_folders(_tools.nvidia_folders())
