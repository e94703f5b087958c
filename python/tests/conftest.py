import os
import subprocess
import sys
from pathlib import Path

import pytest

# `datasets` reads these when it is imported. With them it asks no server.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def command():
    """Runs the `reloom` that pip installed, and gives its two streams."""

    def run(*words, status=0):
        done = subprocess.run([Path(sys.executable).with_name("reloom"), *words], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout, done.stderr

    return run


@pytest.fixture(scope="session")
def multiply():
    """Makes PTX that multiplies each word of a buffer. That instruction is on line 9."""
    return lambda factor: (
        f""".visible .entry times(.param .u64 data) .maxntid 4, 1, 1 {{
    .reg .b32 %r<2>;
    .reg .b64 %rd<2>;
    ld.param.u64 %rd0, [data];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd1, %r0, 4;
    add.s64 %rd1, %rd0, %rd1;
    ld.global.u32 %r1, [%rd1];
    mul.lo.s32 %r1, %r1, {factor};
    st.global.u32 [%rd1], %r1;
    ret;
}}
"""
    )
