"""What `reloom dataset` does, for a batch of rows in memory.

A batch maps each column's name to its cells, as in Ray Data's `map_batches` and in `datasets.map(batched=True)`.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeAlias

from . import _native
from ._errors import InputError

__all__ = ["predict", "score"]

Batch: TypeAlias = Mapping[str, Collection[Any]]
Schema: TypeAlias = Literal["ptx-cuda", "sass-rdna3"]


def predict(batch: Batch, *, schema: Schema | None = None) -> dict[str, Collection[Any]]:
    """The batch with the columns `prediction` and `error`. A bad cell fails its row alone."""
    name, inputs, _ = _native.infer_schema(list(batch), schema)
    rows = [_native.predict_row(name, _text(cell)) for cell in batch[inputs]]
    return {**batch, "prediction": [row[0] for row in rows], "error": [row[1] for row in rows]}


def score(
    batch: Batch,
    *,
    column: str = "prediction",
    schema: Schema | None = None,
    arch: str | None = None,
    time_limit: float = 60,
) -> dict[str, Collection[Any]]:
    """The batch with the verdict on each answer in `column`, as the columns that `reloom dataset score -o` adds."""
    name, inputs, references = _native.infer_schema(list(batch), schema)
    if column not in batch:
        raise InputError(f"there is no column `{column}`")
    rows = zip(batch[inputs], batch.get(references, [None] * len(batch[inputs])), batch[column], strict=True)
    scores: dict[str, list[Any]] = {}
    for code, reference, answer in rows:
        cells = _text(code), _text(reference), _text(answer)
        for key, value in json.loads(_native.score_row(name, cells, column, arch, time_limit)).items():
            scores.setdefault(key, []).append(value)
    return {**batch, **scores}


def _text(cell: object) -> str | None:
    if isinstance(cell, str):
        # Half of a surrogate pair has no UTF-8.
        cell = cell.encode(errors="replace")
    return cell.decode(errors="replace") if isinstance(cell, bytes) else None
