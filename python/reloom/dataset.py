"""What `reloom dataset` does, for a batch of rows in memory, and the same score as a reward for training.

A batch maps each column's name to its cells, as in Ray Data's `map_batches` and in `datasets.map(batched=True)`.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from . import _native
from ._errors import InputError
from ._reward import feedback, reward
from ._rows import Batch, Schema, questions, scorer, text

__all__ = ["feedback", "predict", "reward", "score"]


def predict(batch: Batch, *, schema: Schema | None = None) -> dict[str, Collection[Any]]:
    """The batch with the columns `prediction` and `error`. A bad cell fails its row alone."""
    name, cells = questions(batch, schema)
    rows = [_native.predict_row(name, it) for it in cells]
    return {**batch, "prediction": [row[0] for row in rows], "error": [row[1] for row in rows]}


def score(
    batch: Batch,
    *,
    column: str = "prediction",
    schema: Schema | None = None,
    arch: str | None = None,
    time_limit: float = 60,
    allow_files: bool = False,
) -> dict[str, Collection[Any]]:
    """The batch with the verdict on each answer in `column`, as the columns that `reloom dataset score -o` adds.

    If `column` holds lists of answers, the new columns hold lists too.
    """
    name, rows = questions(batch, schema)
    if column not in batch:
        raise InputError(f"there is no column `{column}`")
    native = scorer(name, arch, time_limit, allow_files)
    are_lists = any(map(_is_list, batch[column]))
    scores: dict[str, list[Any]] = {}
    for cells, cell in zip(rows, batch[column], strict=True):
        answers = (list(cell) or [None]) if _is_list(cell) else [cell]
        found = [json.loads(native.score(cells, column, text(it))) for it in answers]
        for key in found[0]:
            scores.setdefault(key, []).append([it[key] for it in found] if are_lists else found[0][key])
    return {**batch, **scores}


def _is_list(cell: object) -> bool:
    return isinstance(cell, Collection) and not isinstance(cell, str | bytes | Mapping)
