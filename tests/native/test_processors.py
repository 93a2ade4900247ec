"""Vector tails on each level of x86-64, whose masked accesses LLVM lowers in different ways."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import wengert as wg


def framed(x, windows):
    results = []
    for window in windows:
        n = window.shape[1] + 2
        y = x[:, :n].copy()
        y[1:-1, 1:-1] = window
        results.append(y)
    return results


def check_tails():
    rng = np.random.default_rng(0)
    for dtype, lengths in (("d", range(17, 24)), ("f", (17, 21, 25, 27, 31)), ("b", (21, 23))):
        x = rng.uniform(1, 99, (12, 32)).astype(dtype)
        windows = [rng.uniform(1, 99, (10, n - 2)).astype(dtype) for n in lengths]
        for ours, expected in zip(wg.jit(framed)(x, windows), framed(x, windows)):
            np.testing.assert_array_equal(ours, expected)


def test_this_processor():
    check_tails()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86-64")
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3"])
def test_older_processor(level):
    subprocess.run([sys.executable, __file__], env=os.environ | {"WENGERT_CPU": level}, check=True)


if __name__ == "__main__":
    check_tails()
