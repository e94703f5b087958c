"""Decompiles GPU kernels, runs them on a CPU, and checks that two agree.

A `str` or `bytes` is the code itself, and a `pathlib.Path` names a file.
"""

from . import _native, _tools, dataset
from ._api import Verdict, check, compile, decompile, run, translate
from ._errors import Error, InputError, KernelError, KernelWarning
from ._kernels import Change, KernelInfo, diff, kernels

__all__ = [
    "Change",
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
    "diff",
    "kernels",
    "run",
    "translate",
]
__version__ = _native.VERSION

_native.set_tool_folders(_tools.nvidia_folders())
