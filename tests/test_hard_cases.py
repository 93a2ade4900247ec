"""Derivatives with known answers, judged as hard_cases/hard_case.py says."""

import copy

import elementwise
import mutation
import numpy as np
import pytest

import wengert as wg

CASES = [*elementwise.CASES, *mutation.CASES]


def derivative_of(case, mode):
    if case.op == "hessian" and mode == "forward":
        return wg.hessian(case.f)
    if case.op == "hessian":
        return wg.jacobian(wg.grad(case.f), mode=mode)
    if case.op == "grad" and mode == "reverse":
        return wg.grad(case.f)
    return wg.jacobian(case.f, mode=mode)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("way", ["direct", "prepared"])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_hard_case(case, mode, way):
    g = derivative_of(case, mode)
    if way == "prepared":
        g = wg.prepare(g, copy.copy(case.x))
    expected = np.asarray(case.expected)
    for _ in range(2):  # The second call runs a stored program.
        result = np.asarray(g(copy.copy(case.x)))
        assert (result.shape, result.dtype) == (expected.shape, np.asarray(case.x).dtype)
        assert np.isfinite(result).all(), case.why
        assert np.abs(result - expected).max() <= case.rtol * np.abs(expected).max(), case.why
