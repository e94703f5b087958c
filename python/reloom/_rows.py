"""Turns a batch's columns into what the native module takes."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from . import _native

Batch: TypeAlias = Mapping[str, Collection[Any]]
Schema: TypeAlias = Literal["ptx-cuda", "sass-rdna3", "cuda-hip"]
Cells: TypeAlias = tuple[str | None, ...]

SETTINGS = ("launch", "input_arch", "answer_arch")


def questions(batch: Batch, schema: str | None) -> tuple[str, list[Cells]]:
    """The schema's name, and each row's input, reference and settings."""
    name, inputs, references = _native.infer_schema(list(batch), schema)
    absent = [None] * len(batch[inputs])
    columns = [batch.get(it, absent) for it in (inputs, references, *SETTINGS)]
    return name, [tuple(map(text, row)) for row in zip(*columns, strict=True)]


@lru_cache(maxsize=8)
def scorer(schema: str, arch: str | None, time_limit: float, allow_files: bool) -> _native.Scorer:
    """It remembers the latest inputs, so answers share the work on theirs even if each comes in a call of its own."""
    return _native.Scorer(schema, arch, time_limit, allow_files)


def text(cell: object) -> str | None:
    if isinstance(cell, str):
        # Half of a surrogate pair has no UTF-8.
        cell = cell.encode(errors="replace")
    return cell.decode(errors="replace") if isinstance(cell, bytes) else None
