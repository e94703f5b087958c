import numpy as np
import pytest

import reloom

SOURCE = r"""
#include <cstdio>
struct Line { float slope; const float* x; };
__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
__global__ void overlap(int* a, int* b, int* seen) { a[1] = 7; *seen = b[0]; }
__global__ void show(Line line, double limit, int* absent) {
  printf("%g %g %d\n", line.slope * line.x[1], limit, absent == nullptr);
}
"""


@pytest.fixture(scope="module")
def ptx():
    return reloom.compile(SOURCE)


def test_matmul_agrees_with_numpy(examples):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 128, 128)).astype(np.float32)
    product = np.zeros_like(a)
    reloom.run(examples / "matmul.ptx", (8, 8), 64, [a, b, product])
    np.testing.assert_allclose(product, 1 / (1 + np.exp(-a @ b)), atol=1e-5)


def test_scalars_and_read_only_inputs(ptx):
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    x.flags.writeable = False
    reloom.run(ptx, 2, 64, [np.int32(99), np.float32(0.5), x, y], kernel="saxpy")
    np.testing.assert_array_equal(y, [*(1 + x[:99] / 2), 1])
    with pytest.raises(reloom.InputError, match=r"stores to args\[3\]"):
        reloom.run(ptx, 2, 64, [np.int32(99), np.float32(0.5), y, x], kernel="saxpy")


def test_overlapping_arrays_alias(ptx):
    whole, seen = np.zeros(3, np.int32), np.zeros((), np.int32)
    reloom.run(ptx, 1, 1, [whole, whole[1:], seen], kernel="overlap")
    assert (whole.tolist(), seen) == ([0, 7, 0], 7)


def test_structs_null_and_printf(ptx):
    line = (np.float32(2), np.array([0, 1.5], np.float32))
    assert reloom.run(ptx, 1, 1, [line, np.float64("-inf"), None], kernel="show") == "3 -inf 1\n"


def test_a_fault_leaves_the_arrays_alone(multiply):
    short = np.ones(3, np.int32)
    with pytest.raises(reloom.KernelError, match=r"out-of-bounds .* thread \(3, 0, 0\)"):
        reloom.run(multiply(3), 1, 4, [short])
    assert short.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ([3], TypeError, "numpy.int32"),
        ([np.ones(4, ">i4")], TypeError, "cannot read"),
        ([np.ones(8, np.int32)[::2]], reloom.InputError, "not contiguous"),
        ([np.int32(3)], reloom.InputError, "has 4 bytes"),
        ([], reloom.InputError, "is missing"),
    ],
)
def test_arguments_that_do_not_fit(multiply, args, error, words):
    with pytest.raises(error, match=words):
        reloom.run(multiply(3), 1, 4, args)
