import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from importlib.metadata import distribution
from pathlib import Path

import pytest

import reloom

TRIPLE = "__global__ void times(int* p) { p[threadIdx.x] *= 3; }"


def test_text_bytes_and_a_path_give_what_the_command_does(examples, command):
    path = examples / "matmul.ptx"
    source, _ = command("decompile", path)
    assert "expf(" in source
    assert [reloom.decompile(code) for code in (path, path.read_text(), path.read_bytes())] == [source] * 3


def test_options_reach_the_decompiler(examples):
    path = examples / "matmul.ptx"
    assert reloom.decompile(path, to="hip").startswith("#include <hip/hip_runtime.h>")
    assert reloom.check(path, reloom.decompile(path, to="ptx"))
    assert "expf(" not in reloom.decompile(path, exact=True)
    assert reloom.decompile(path, reroll=False).count("for (") < reloom.decompile(path).count("for (")
    with pytest.raises(ValueError, match='must be one of "cuda"'):
        reloom.decompile(path, to="rust")


def test_a_names_file_is_given_as_text(examples):
    path = examples / "matmul.ptx"
    header = "__global__ void matmul(const float*, const float*, float* product);"
    assert "product[" in reloom.decompile(path, names=header)
    with pytest.raises(reloom.InputError, match="expected"):
        reloom.decompile(path, names="__global__ void matmul(")


def test_a_diff_says_what_became_of_each_kernel(multiply):
    old = multiply(4) + multiply(5).replace("times", "other") + multiply(6).replace("times", "gone")
    shifted = multiply(2).replace("mul.lo.s32", "shl.b32")
    same, changed, removed = reloom.diff(old, shifted + multiply(7).replace("times", "other"))
    assert (same.outcome, same.reason, same.diff) == ("same", "bit for bit; proved", None)
    assert changed.outcome == "changed"
    assert [line[0] + line[-2:] for line in changed.diff.splitlines() if line[0] in "+-"] == ["-5;", "+7;"]
    assert (removed.outcome, removed.a.name, removed.a.parameters, removed.b) == ("removed", "gone", ((0, 8),), None)
    assert reloom.kernels(old, kernel=removed.a.id) == [removed.a]


def test_kernels_are_listed_and_chosen(multiply):
    both = multiply(3) + multiply(5).replace("times", "_Z5otherPi")
    assert reloom.kernels(both) == [
        reloom.KernelInfo("times", "times", None, "ptx", None, 0),
        reloom.KernelInfo("other", "_Z5otherPi", None, "ptx", None, 0),
    ]
    assert "times" not in reloom.decompile(both, kernel="oth*")
    assert reloom.check(both, multiply(5), kernel="other")
    with pytest.raises(reloom.InputError, match="2 kernels fit"):
        reloom.check(both, both)


def test_several_modules_make_one_source(multiply):
    header = ".version 8.0\n.target sm_80\n.address_size 64\n"
    with pytest.warns(reloom.KernelWarning, match="`times` becomes `times_2`"):
        ptx = reloom.decompile(header + multiply(3) + header + multiply(5), to="ptx")
    assert reloom.check(ptx, multiply(3), kernel="times")
    assert reloom.check(ptx, multiply(5), kernel="times_2")


def test_a_refused_kernel_raises_with_its_line(multiply):
    with pytest.raises(reloom.KernelError, match=r"^`%r9` is not declared") as caught:
        reloom.decompile(multiply("%r9"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.line, str(copy)) == (9, str(caught.value))


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("", reloom.InputError, "is empty"),
        (b"\x7fELF\xff", reloom.InputError, "<bytes>"),
        ("examples/matmul.ptx", reloom.InputError, "pathlib.Path"),
        (TRIPLE, reloom.InputError, "reloom.compile"),
        (Path("absent.ptx"), FileNotFoundError, "absent.ptx"),
        (None, TypeError, "NoneType"),
    ],
)
def test_unusable_input_names_the_cause(code, error, words):
    with pytest.raises(error, match=words):
        reloom.decompile(code)


def test_what_is_inferred_is_a_warning():
    listing = reloom.compile("__constant__ int c[9]; __global__ void k(int* p) { *p = c[*p]; }", to="sass")
    with pytest.warns(reloom.KernelWarning, match="extern") as caught:
        assert "extern __constant__" in reloom.decompile(listing).replace('"C" ', "")
    assert caught[0].filename == __file__


def test_check_gives_a_launch_that_shows_the_difference(multiply, tmp_path):
    (tmp_path / "triple.cu").write_text(TRIPLE)
    same = reloom.check(multiply(3), tmp_path / "triple.cu")
    assert (bool(same), same.verdict, same.tolerance) == (True, "same", 0)
    different = reloom.check(multiply(3), multiply(4))
    assert (bool(different), different.verdict) == (False, "different")
    assert reloom.check(multiply(3), multiply(4), launch=different.launch).verdict == "different"
    (tmp_path / "zero.json").write_text('{"grid": [1], "block": [1], "args": [{"buffer": "i32", "values": [0]}]}')
    assert reloom.check(multiply(3), multiply(4), launch=tmp_path / "zero.json")


def test_check_has_a_time_limit(multiply):
    late = reloom.check(multiply(3), multiply(4), time_limit=1e-9)
    assert late.verdict == "undecided"
    assert "time limit" in late.message
    with pytest.raises(ValueError, match="positive"):
        reloom.check(multiply(3), multiply(4), time_limit=0)


def test_translate_gives_assembly_or_a_code_object(multiply):
    assembly, code_object = reloom.translate(multiply(3)), reloom.translate(multiply(3), code_object=True)
    assert "s_endpgm" in assembly
    assert code_object.startswith(b"\x7fELF")
    assert reloom.check(multiply(3), assembly)
    assert reloom.check(multiply(4), code_object).verdict == "different"


def test_other_threads_run_during_a_call(multiply):
    """The interpreter is told not to take the GIL away, so the other thread runs only if reloom lets go of it."""
    text, ran, go = multiply(3), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(10_000):
            reloom.decompile(text)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_process_works_after_its_parent_has(multiply):
    expected = reloom.decompile(multiply(3))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(reloom.decompile, [multiply(3)]).get(timeout=300) == expected


def test_nvcc_is_found_among_the_interpreters_packages():
    packages = Path(os.environ["CUDA_HOME"]).parents[1]
    environment = {"PATH": "", "PYTHONPATH": str(packages)}
    report = subprocess.check_output([sys.executable, "-m", "reloom", "doctor"], env=environment, text=True)
    assert f"nvcc: found at {packages}" in report


def test_the_wheel_has_its_command_types_and_extra(command):
    wheel = distribution("reloom")
    assert "-abi3-" in wheel.read_text("WHEEL")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in wheel.files}
    assert any("nvidia-cuda-nvcc" in it and "cuda" in it.partition(";")[2] for it in wheel.requires)
    assert command("--version")[0] == f"reloom {reloom.__version__}\n"
    assert "cannot read" in command("decompile", "absent.ptx", status=2)[1]


def test_the_stubs_match_the_module(tmp_path):
    stubtest = [sys.executable, "-m", "mypy.stubtest", "reloom._native"]
    done = subprocess.run(stubtest, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
