"""Passes NumPy's arrays and scalars to a kernel, and brings its stores back."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Argument: TypeAlias = NDArray[Any] | np.generic | tuple["Argument", ...] | None

_SCALAR_TYPES = {"f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"}


@dataclass
class _View:
    """An array, as the bytes at an offset into a buffer."""

    place: str
    data: NDArray[np.uint8]
    buffer: int = 0
    offset: int = 0


def _views(arguments: Sequence[Argument], within: str) -> Iterator[_View]:
    for index, argument in enumerate(arguments):
        place = f"{within}[{index}]"
        if isinstance(argument, tuple):
            yield from _views(argument, place)
        elif isinstance(argument, np.ndarray):
            if argument.dtype.hasobject or not argument.dtype.isnative:
                raise TypeError(f"{place} holds {argument.dtype}, which a kernel cannot read")
            if not argument.flags.c_contiguous:
                raise InputError(f"{place} is not contiguous in C order; `numpy.ascontiguousarray` makes it so")
            yield _View(place, np.asarray(argument).reshape(-1).view(np.uint8))


class Arguments:
    """Arrays that overlap share one buffer, so that they alias in the kernel too."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        if isinstance(arguments, np.ndarray):
            raise TypeError("args must be a list with an entry for each parameter, not an array")
        self._views = {view.place: view for view in _views(arguments, "args")}
        self._buffers: list[list[_View]] = []
        start = end = 0
        for view in sorted(self._views.values(), key=lambda it: it.data.ctypes.data):
            address = view.data.ctypes.data
            if address >= end:
                start = address
                self._buffers.append([])
            view.offset, end = address - start, max(end, address + view.data.size)
            self._buffers[-1].append(view)
        # Messages number the buffers, so their order must not depend on addresses.
        places = list(self._views)
        self._buffers.sort(key=lambda views: min(places.index(view.place) for view in views))
        for number, views in enumerate(self._buffers):
            for view in views:
                view.buffer = number
        self._described = self._describe_all(arguments, "args")

    def launch(self) -> dict[str, Any]:
        """The keys of a launch file that pass them. It names each of `files` by its index."""
        buffers = [{"buffer": "u8", "file": str(number)} for number in range(len(self._buffers))]
        return {"args": self._described, "buffers": buffers}

    def files(self) -> Iterator[bytes]:
        for views in self._buffers:
            contents = np.empty(max(view.offset + view.data.size for view in views), np.uint8)
            for view in views:
                contents[view.offset : view.offset + view.data.size] = view.data
            file = io.BytesIO()
            np.save(file, contents)
            yield file.getvalue()

    def update(self, buffers: list[bytes]) -> None:
        """Changes every array or none."""
        changes = []
        for view in self._views.values():
            after = np.frombuffer(buffers[view.buffer], np.uint8)[view.offset : view.offset + view.data.size]
            if not np.array_equal(view.data, after):
                if not view.data.flags.writeable:
                    raise InputError(f"the kernel stores to {view.place}, which is read-only")
                changes.append((view.data, after))
        for data, after in changes:
            data[:] = after

    def _describe_all(self, arguments: Sequence[Argument], within: str) -> list[dict[str, Any]]:
        return [self._describe(argument, f"{within}[{index}]") for index, argument in enumerate(arguments)]

    def _describe(self, argument: Argument, place: str) -> dict[str, Any]:
        if argument is None:
            return {"scalar": "u64", "value": 0}
        if isinstance(argument, tuple):
            return {"struct": self._describe_all(argument, place)}
        if view := self._views.get(place):
            return {"pointer": view.buffer, "offset": view.offset}
        if isinstance(argument, np.bool_ | bool):
            return {"scalar": "u8", "value": int(argument)}
        if isinstance(argument, np.generic):
            name = f"{argument.dtype.kind}{argument.dtype.itemsize * 8}"
            if name in _SCALAR_TYPES:
                # JSON has no infinity, so a launch file takes floats as text too.
                return {"scalar": name, "value": repr(argument.item()) if name[0] == "f" else argument.item()}
        raise TypeError(
            f"{place} is {type(argument).__name__}; pass an array, a tuple for a struct, "
            "or a number of a definite size such as `numpy.int32(3)`"
        )
