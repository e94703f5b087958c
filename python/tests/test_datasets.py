"""reloom's files as other tools read and write them, and the examples."""

import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import reloom


@pytest.fixture
def rows(multiply, tmp_path):
    """A file whose second row is null."""
    inputs = [multiply(3), None, *map(multiply, (5, 7))]
    pq.write_table(pa.table({"name": ["0", "1", "2", "3"], "input": inputs}), tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def load(path):
    kind = "json" if path.suffix == ".jsonl" else "parquet"
    files = str(path / "*" if path.is_dir() else path)
    return datasets.load_dataset(kind, data_files=files, split="train", cache_dir=str(path.parent / "cache"))


@pytest.mark.parametrize(
    ("schema", "suffix", "columns"),
    [
        ("ptx-cuda", ".parquet", ["file", "name", "kernel", "input", "output"]),
        ("sass-rdna3", ".jsonl", ["file_id", "function_id", "cuda", "hip"]),
    ],
)
def test_datasets_opens_every_stage(command, examples, tmp_path, schema, suffix, columns):
    built, predicted, scored = (tmp_path / f"{stage}{suffix}" for stage in ("built", "predicted", "scored"))
    command("dataset", "build", examples / "matmul.cu", "--schema", schema, "-o", built)
    command("dataset", "predict", built, "-o", predicted)
    command("dataset", "score", predicted, "-o", scored)
    assert load(built).column_names == columns
    assert load(predicted).column_names == [*columns, "prediction", "error"]
    assert list(load(scored)["verdict"]) == ["right"]


def test_every_other_column_keeps_its_type_and_values(command, multiply, tmp_path):
    count = 150
    table = pa.table(
        {
            "id": pa.array([2**64 - 1 - it for it in range(count)], pa.uint64()),
            "input": pa.array([multiply(it + 1000) for it in range(count)], pa.large_string()),
            "class": pa.array(["a", "b", None] * 50).dictionary_encode(),
            "nested": [{"sizes": [it, None], "when": datetime(2020, 1, 1)} for it in range(count)],
            "nothing": pa.nulls(count),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=100, compression="gzip")
    command("dataset", "predict", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    result = pq.read_table(tmp_path / "out.parquet")
    kept = result.drop_columns(["prediction", "error"])
    assert (kept.schema.types, kept.to_pylist()) == (table.schema.types, table.to_pylist())
    assert all(f" {it + 1000};" in text for it, text in enumerate(result["prediction"].to_pylist()))


def test_shards_are_one_table_though_a_column_is_null_in_one(command, multiply, tmp_path):
    (tmp_path / "in/data").mkdir(parents=True)
    (tmp_path / "in/README.md").write_text("A data set.")
    pq.write_table(pa.table({"kernel": [None], "input": [multiply(3)]}), tmp_path / "in/data/train-0.parquet")
    pq.write_table(pa.table({"kernel": ["conv"], "input": [multiply(5)]}), tmp_path / "in/data/train-1.parquet")
    command("dataset", "predict", tmp_path / "in", "-o", f"{tmp_path}/out/")
    command("dataset", "predict", tmp_path / "out", "-o", tmp_path / "out.jsonl")
    command("dataset", "predict", tmp_path / "out.jsonl", "-o", tmp_path / "out.parquet")
    expected = [
        {"kernel": kernel, "input": multiply(factor), "prediction": reloom.decompile(multiply(factor)), "error": ""}
        for kernel, factor in ((None, 3), ("conv", 5))
    ]
    assert [load(tmp_path / name).to_list() for name in ("out", "out.jsonl", "out.parquet")] == [expected] * 3


def test_damaged_parquet_and_columns_of_numbers_are_refused(command, rows, tmp_path):
    rows.write_bytes(rows.read_bytes()[:-20])
    assert "cannot read" in command("dataset", "predict", rows, "-o", tmp_path / "out.jsonl", status=2)[1]
    pq.write_table(pa.table({"input": [1]}), rows)
    assert "holds Int64" in command("dataset", "predict", rows, "-o", tmp_path / "out.jsonl", status=2)[1]
    assert list(tmp_path.iterdir()) == [rows]


@pytest.mark.parametrize(
    ("values", "cause"), [([1.5, float("nan")], "NaN"), ([[1.0], [float("inf")]], "NaN"), ([b"\xff", b"a"], "bytes")]
)
def test_a_value_that_json_lacks_is_refused_with_its_column(command, multiply, tmp_path, values, cause):
    pq.write_table(pa.table({"input": [multiply(3)] * 2, "extra": values}), tmp_path / "in.parquet")
    _, error = command("dataset", "predict", tmp_path / "in.parquet", "-o", tmp_path / "out.jsonl", status=2)
    assert f"the column `extra`: it has {cause}" in error


def test_a_page_with_a_wrong_checksum_is_refused(command, multiply, tmp_path):
    path = tmp_path / "in.parquet"
    table = pa.table({"input": [multiply(12345)]})
    pq.write_table(table, path, compression="none", write_page_checksum=True, write_statistics=False)
    path.write_bytes(path.read_bytes().replace(b"12345", b"12346"))
    assert "checksum" in command("dataset", "predict", path, "-o", tmp_path / "out.jsonl", status=2)[1]


def test_lists_of_answers_get_lists_of_scores(command, multiply, tmp_path):
    right, wrong = (reloom.decompile(multiply(factor)) for factor in (3, 5))
    batch = {"input": [multiply(3), multiply(5)], "prediction": [[wrong, right], None]}
    pq.write_table(pa.table(batch), tmp_path / "in.parquet")
    command("dataset", "score", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    scored = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert scored["verdict"] == [["wrong", "right"], ["invalid"]]
    assert reloom.dataset.score(batch) == scored


def test_the_reward_as_trl_and_verl_call_it(multiply):
    ptx, right, wrong = multiply(3), *(reloom.decompile(multiply(factor)) for factor in (3, 5))
    chat = [{"role": "assistant", "content": f"<think>So.</think>\n```cuda\n{right}```"}]
    columns = {"prompts": [""] * 4, "input": [ptx, ptx, ptx, ptx[:40]], "trainer_state": object()}
    assert reloom.dataset.reward(completions=[chat, wrong, "", right], **columns) == [1.0, 0.0, 0.0, None]
    assert reloom.dataset.reward([wrong], input=[ptx], values={"wrong": 0.25}) == [0.25]

    assert reloom.dataset.reward("any", right, ptx) == {"score": 1.0, "verdict": "right", "feedback": "right"}
    found = reloom.dataset.reward(data_source="any", solution_str=wrong, ground_truth=right, extra_info={"input": ptx})
    assert found["score"] == 0.0
    assert [found["feedback"]] == reloom.dataset.feedback([wrong], input=[ptx])
    assert found["feedback"].startswith("wrong: at byte ")
    with pytest.raises(reloom.InputError, match="neither PTX nor SASS"):
        reloom.dataset.reward("any", right, right)


def test_a_batch_gets_what_a_file_does(command, rows, tmp_path):
    command("dataset", "predict", rows, "-o", tmp_path / "predicted.parquet", status=1)
    summary, _ = command("dataset", "score", tmp_path / "predicted.parquet", "-o", tmp_path / "s.parquet", "--json")
    assert json.loads(summary)["accuracy"] == 0.75
    batch = reloom.dataset.score(reloom.dataset.predict(pq.read_table(rows).to_pydict()))
    assert batch == pq.read_table(tmp_path / "s.parquet").to_pydict()


def test_the_datasets_example(examples, rows, tmp_path):
    environment = {**os.environ, "HF_HOME": str(tmp_path / "home")}
    example = [sys.executable, examples / "datasets_map.py", rows, tmp_path / "out.parquet", "2"]
    subprocess.run(example, env=environment, check=True)
    assert pq.read_table(tmp_path / "out.parquet")["verdict"].to_pylist() == ["right", "unreadable", "right", "right"]


def test_the_ray_example_on_a_local_cluster(examples, multiply, rows, tmp_path):
    # Without this file Ray asks the clouds' metadata servers where it is, even when it reports nothing.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # Ray keeps sockets in this folder, so its path must be short.
    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            **os.environ,
            "HOME": str(tmp_path),
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            # On any system, this keeps the cluster to the loopback address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        start = "ray.init = partial(ray.init, include_dashboard=False, num_cpus=2, object_store_memory=1 << 27)"
        driver = f"from functools import partial; import ray, runpy, sys; {start}; "
        driver += "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
        example = [sys.executable, "-c", driver, examples / "ray_predict.py", rows, tmp_path / "out"]
        subprocess.run(example, env=environment, check=True)
    result = pq.read_table(tmp_path / "out").sort_by("name")
    first, *rest = (reloom.decompile(multiply(factor)) for factor in (3, 5, 7))
    assert result["prediction"].to_pylist() == [first, "", *rest]
    assert [bool(it) for it in result["error"].to_pylist()] == [False, True, False, False]
