"""Differences, integrals, interpolation, Fourier transforms and other functions of signals."""

import numpy as np
import pytest
import scipy.fft
from rule_checks import Case, exactly, increasing, integers, normal, rule_test, uniform

import wengert as wg

fft = np.fft
NORMS = ["backward", "ortho", "forward"]


CASES = [
    Case("diff", lambda a: np.diff(a, 2, 0), normal(4, 2)),
    Case("diff-edges", lambda a, b: np.diff(a, prepend=0, append=b), normal(2, 3), normal(2, 2)),
    Case("diff-booleans", lambda a: np.diff(a > 0), normal(6)),
    Case("ediff1d", lambda a, b: np.ediff1d(a, to_end=b, to_begin=[1, 2]), normal(2, 2), normal()),
    Case("gradient", np.gradient, normal(2, 4), uniform(1, 2)),
    Case("gradient-integers", lambda a: np.gradient(a, edge_order=2), integers(0, 9, 4)),
    Case(
        "gradient-uneven",
        lambda f, x: np.gradient(f, x, axis=0, edge_order=2),
        normal(5, 2),
        increasing(5),
    ),
    Case("trapezoid", lambda y, x: np.trapezoid(y, x, axis=0), normal(4, 2), increasing(4)),
    Case("trapezoid-step", lambda y, h: np.trapezoid(y, dx=h), normal(4), normal()),
    Case("interp", np.interp, uniform(0, 5, 2, 4), increasing(5), normal(5)),
    Case("interp-scalar", np.interp, uniform(1, 2), increasing(4), normal(4, dtype=complex)),
    Case(
        "interp-outside", np.interp, uniform(-2, 5, 9), increasing(3), normal(3), normal(), normal()
    ),
    Case(
        "interp-period", lambda *a: np.interp(*a, period=2.0), normal(5), increasing(4), normal(4)
    ),
    Case(
        "interp-knots",
        lambda x: np.interp(x, [0, 1, 2], [0, 3, 8]),
        exactly(np.arange(4.0)),
        grad=[3, 5, 5, 0],
    ),
    Case("unwrap", lambda p: np.unwrap(p, axis=0), uniform(-9, 9, 6, 2)),
    Case("unwrap-period", lambda p, t: np.unwrap(p, period=t), uniform(-9, 9, 6), uniform(2, 3)),
    Case("fft", lambda z: [fft.fft(z, 5, 0, norm) for norm in NORMS], normal(3, 2, dtype=complex)),
    Case("ifft", lambda z: [fft.ifft(z, 3, norm=norm) for norm in NORMS], normal(4, dtype=complex)),
    Case("rfft", lambda x: (fft.rfft(x), fft.rfft(x, 5), fft.ihfft(x)), normal(2, 6)),
    Case("rfft-single", fft.rfft, normal(4, dtype=np.float32)),
    Case(
        "irfft", lambda z: (fft.irfft(z), fft.irfft(z, 5), fft.hfft(z, 9)), normal(4, dtype=complex)
    ),
    Case("fft2", lambda z: (fft.fft2(z), fft.ifftn(z, (2, 4), (2, 0))), normal(2, 2, 3)),
    Case("rfftn", lambda x: (fft.rfftn(x, norm="ortho"), fft.rfft2(x, axes=(1, 0))), normal(3, 4)),
    Case(
        "irfftn",
        lambda z: (fft.irfft2(z), fft.irfftn(z, (3, 5), (0, 1))),
        normal(2, 3, dtype=complex),
    ),
    Case("scipy", lambda x: scipy.fft.irfft(scipy.fft.rfft2(x, workers=2), 3), normal(2, 4)),
    Case("shifts", lambda x: (fft.fftshift(x), fft.ifftshift(x, 1)), normal(2, 5)),
]
test_rule = rule_test(CASES)


@pytest.mark.parametrize(
    ("xp", "fp"),
    [([0, 1, 1, 2, 2], [0, 1, 5, 6, 9]), ([0, 1, 2, 3], [1, np.inf, np.inf, 2]), ([1], [4])],
)
def test_interp_on_awkward_tables(xp, fp):
    args = np.append(np.arange(-1, 4, 0.5), np.nan), np.array(xp, float), np.array(fp, float)
    np.testing.assert_array_equal(wg.jit(lambda *a: np.interp(*a))(*args), np.interp(*args))
