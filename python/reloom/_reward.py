"""The score as a reward function, in the shapes that TRL and verl call."""

import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, get_args, overload

from . import _native
from ._errors import InputError
from ._rows import Cells, Schema, questions, scorer, text

Completion: TypeAlias = str | Sequence[Mapping[str, Any]]

_VALUES = {"right": 1.0, "undecided": 0.0, "wrong": 0.0, "invalid": 0.0}


@overload
def reward(completions: Sequence[Completion], **columns: object) -> list[float | None]: ...
@overload
def reward(
    data_source: str,
    solution_str: str,
    ground_truth: str | Mapping[str, Any],
    extra_info: Mapping[str, Any] | None = None,
    **options: object,
) -> dict[str, Any]: ...
def reward(*arguments: Any, **named: Any) -> list[float | None] | dict[str, Any]:
    """1.0 for a right answer and 0.0 for any other, or as `values={"wrong": 0.1}` says.

    As TRL calls it, with `completions` and the data set's columns, it gives a list, in which a row that no answer can
    win has `None`. As verl calls it, with one `solution_str`, it gives `score`, `verdict` and `feedback`.

    It also takes the options of `score`, and `threads`. A fault of the machine raises `InputError`.
    """
    values = {**_VALUES, **named.pop("values", {})}
    if values.keys() != _VALUES.keys():
        raise InputError(f"`values` may have only the keys {', '.join(_VALUES)}")
    if "solution_str" in named or len(arguments) > 2:
        named |= zip(("data_source", "solution_str", "ground_truth", "extra_info"), arguments, strict=False)
        (found,) = _scores([named["solution_str"]], _verl_columns(named))
        return {"score": values.get(found["verdict"], 0.0), "verdict": found["verdict"], "feedback": _words(found)}
    scores = _scores(arguments[-1] if arguments else named["completions"], named)
    if callable(log := named.get("log_extra")):
        log("feedback", [_words(it) for it in scores])
    return [values.get(it["verdict"]) for it in scores]


def feedback(completions: Sequence[Completion], **columns: object) -> list[str]:
    """Each completion's verdict, with the compiler's error or the first difference. It is called as `reward` is."""
    return [_words(it) for it in _scores(completions, columns)]


def _words(score: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, (score["verdict"], score["reason"])))


def _scores(completions: Sequence[Completion], named: Mapping[str, Any]) -> list[dict[str, Any]]:
    name, rows = questions(named, named.get("schema"))
    if len(rows) != len(completions):
        raise InputError(f"there are {len(completions)} completions for {len(rows)} rows")
    # A column of the data set may have an option's name.
    arch = named.get("arch") if isinstance(named.get("arch"), str) else None
    native = scorer(name, arch, named.get("time_limit", 60), named.get("allow_files", False))

    def score(cells: Cells, completion: Completion) -> dict[str, Any]:
        return dict(json.loads(native.score(cells, "completion", _reply(completion))))

    with ThreadPoolExecutor(named.get("threads") or os.cpu_count()) as pool:
        return list(pool.map(score, rows, completions))


def _reply(completion: Completion) -> str | None:
    """Of a conversation, the text of the model's last message."""
    if isinstance(completion, str) or not isinstance(completion, Sequence):
        return text(completion)
    messages = [it for it in completion if isinstance(it, Mapping)]
    contents = [it.get("content") for it in messages if it.get("role", "assistant") == "assistant"]
    if contents and isinstance(contents[-1], list):
        return text("".join(part.get("text", "") for part in contents[-1]))
    return text(contents[-1]) if contents else None


def _verl_columns(named: Mapping[str, Any]) -> dict[str, Any]:
    """The options, and a batch of one row. `ground_truth` is the row, or whichever half `extra_info` lacks."""
    truth, row = named["ground_truth"], dict(named.get("extra_info") or {})
    source = named.get("data_source")
    schema = named.get("schema") or (source if source in get_args(Schema) else None)
    if isinstance(truth, Mapping):
        row |= truth
    else:
        inputs = {"ptx-cuda": "input", "sass-rdna3": "cuda", "cuda-hip": "cuda_source"}
        if any(it in row for it in inputs.values()):
            row.setdefault(_native.infer_schema(list(row), schema)[2], truth)
        elif schema := schema or ("ptx-cuda" if ".entry" in truth else "sass-rdna3" if "EXIT" in truth else None):
            row[inputs[schema]] = truth
        else:
            raise InputError("`ground_truth` is neither PTX nor SASS; give the row's input there or in `extra_info`")
    options = {key: named[key] for key in ("arch", "time_limit", "allow_files") if key in named}
    return {**{key: [cell] for key, cell in row.items()}, **options, "schema": schema, "threads": 1}
