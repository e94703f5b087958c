"""Tensor-core products equal NumPy's, whichever instruction set they are read from."""

from pathlib import Path

import numpy as np
import pytest

import reloom

SOURCE = (Path(__file__).parents[2] / "crates/reloom/tests/tensor/products.cu").read_text()
INSTRUCTIONS = {"ptx": ["wmma.mma.sync", "mma.sync", "ldmatrix", "cp.async"], "sass": ["HMMA", "LDSM", "LDGSTS"]}


@pytest.fixture(scope="module")
def listings():
    built = {form: reloom.compile(SOURCE, to=form, arch="sm_80") for form in INSTRUCTIONS}
    assert all(name in built[form] for form, names in INSTRUCTIONS.items() for name in names)
    return built


# A listing of code alone lacks the size of shared memory.
@pytest.mark.filterwarnings("ignore::reloom.KernelWarning")
@pytest.mark.parametrize("is_translated", [False, True], ids=["nvidia", "amd"])
@pytest.mark.parametrize("form", INSTRUCTIONS)
@pytest.mark.parametrize("kernel", ["square", "pipelined"])
def test_a_product_of_halves_agrees_with_numpy(listings, kernel, form, is_translated):
    code = listings[form]
    if is_translated:
        code = reloom.translate(code, kernel=kernel, code_object=True)
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, shape).astype(np.float16) for shape in [(32, 64), (64, 32)])
    c = random.uniform(-1, 1, (32, 32)).astype(np.float32)
    expected = c + a.astype(np.float64) @ b.astype(np.float64)

    args = [a, b, c, np.int32(64)] if kernel == "pipelined" else [a.astype(np.float32), b.astype(np.float32), c]
    reloom.run(code, 1, 32, args, kernel=kernel)
    np.testing.assert_allclose(c, expected, rtol=0, atol=1e-5)
