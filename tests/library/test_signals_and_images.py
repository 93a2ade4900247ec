"""`scipy.signal` and `scipy.ndimage`."""

import numpy as np
import pytest
from rule_checks import Case, exactly, first_order, matches_numpy, normal, rule_test, uniform
from scipy import ndimage, signal

import wengert as wg

MODES = ["full", "same", "valid"]
BOUNDARIES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant"]
EXTENSIONS = ["constant", "wrap", "smooth", "line", "antisymmetric", "antireflect"]


def stable(n):
    return lambda rng: np.append(1.5, rng.uniform(-0.3, 0.3, n - 1))


def sections(s):
    return np.concatenate([s[:, :3], np.ones((len(s), 1)), s[:, 3:] / 9], axis=1)


def planar(a, b, fill):
    cases = zip(MODES, ["symm", "fill", "wrap"])
    return [f(a, b, m, e, fill) for m, e in cases for f in (signal.convolve2d, signal.correlate2d)]


def edges(x):
    return (
        ndimage.laplace(x, mode=["wrap", "nearest"]),
        ndimage.sobel(x, 0),
        ndimage.prewitt(x, mode="constant", cval=1.0),
        ndimage.uniform_filter(x, (2, 3), origin=(0, 1)),
    )


def into_outputs(x):
    y, z = np.zeros_like(x), x.copy()
    ndimage.laplace(x, y)
    ndimage.gaussian_filter(z, 0.5, output=z, axes=1)
    return y, z


def warped(x, matrix, offset):
    return (
        ndimage.affine_transform(x, matrix, offset, (2, 3), order=1, mode="mirror"),
        ndimage.shift(x, offset, mode="reflect"),
        ndimage.zoom(x, (1.5, 0.5), order=1),
    )


CASES = [
    Case(
        "long-kernel", lambda a, b: signal.convolve(a, b, "same", "direct"), normal(40), normal(35)
    ),
    Case(
        "fftconvolve", lambda a, b: signal.fftconvolve(a, b, "same", 1), normal(2, 6), normal(1, 4)
    ),
    Case(
        "lfilter",
        lambda *a: signal.lfilter(*a[:3], zi=a[3]),
        normal(2),
        stable(3),
        normal(7),
        normal(2),
    ),
    Case("sosfilt", lambda s, x: signal.sosfilt(sections(s), x), normal(4, 5), normal(2, 5)),
    Case(
        "convolve", lambda x, w: ndimage.convolve(x, w, origin=(0, 1)), normal(3, 4), normal(2, 3)
    ),
    Case(
        "gaussian",
        lambda x, s: ndimage.gaussian_filter1d(x, s, order=1, radius=3),
        normal(5),
        uniform(1, 2),
    ),
    Case("map_coordinates", ndimage.map_coordinates, normal(4), uniform(-1, 4, 1, 5)),
    Case(
        "zero-weight",
        lambda w: ndimage.correlate([1.0, 2.0, 4.0], w, mode="constant"),
        exactly(np.array([0.0, 1.0, 0.0])),
        grad=[3, 7, 6],
    ),
    Case(
        "flat",
        lambda x: ndimage.gaussian_gradient_magnitude(x, 0.7),
        exactly(np.full(4, 0.3)),
        grad=np.zeros(4),
    ),
    Case(
        "last-sample",
        lambda q: ndimage.map_coordinates([1.0, 2.0, 5.0], q, order=1),
        exactly(np.array([[0.0, 2.0]])),
        grad=[[1, 3]],
    ),
]
test_rule = rule_test(CASES)

OPTIONS = [
    Case(
        "correlate",
        lambda a, b: [signal.correlate(a, b, m, how) for m in MODES for how in ("direct", "fft")],
        normal(2, 3, dtype=complex),
        normal(4, 4, dtype=complex),
    ),
    Case("planar", planar, normal(4, 5), normal(2, 3), normal()),
    Case(
        "FIR",
        lambda b, x: signal.lfilter(b, 2, x, 0, x[:2]),
        normal(3),
        normal(5, 2, dtype=np.float32),
    ),
    Case("filtfilt", signal.filtfilt, normal(2), stable(2), normal(2, 8)),
    Case(
        "sosfiltfilt",
        lambda s, x: signal.sosfiltfilt(sections(s), x, 0, "even", 3),
        normal(2, 5),
        normal(6),
    ),
    Case(
        "savgol",
        lambda x, h: (
            signal.savgol_filter(x, 5, 3, 1, h),
            signal.savgol_filter(x, 4, 2, mode="wrap"),
        ),
        normal(2, 7),
        uniform(1, 2),
    ),
    Case("detrend", lambda x: (signal.detrend(x, bp=3), signal.detrend(x, 0, "c")), normal(2, 7)),
    Case(
        "hilbert", lambda x: (signal.hilbert(x), signal.hilbert(x, 5)), normal(6, dtype=np.float32)
    ),
    Case(
        "resample", lambda x: [signal.resample(x, n, window="hann") for n in (4, 6, 9)], normal(6)
    ),
    Case(
        "upfirdn",
        lambda h, x: [signal.upfirdn(h, x, 2, 3, mode=mode) for mode in EXTENSIONS],
        normal(5),
        normal(3),
    ),
    Case(
        "decimate",
        lambda x: (
            signal.resample_poly(x, 2, 3, padtype="mean"),
            signal.decimate(x, 2, 2),
            signal.decimate(x, 2, 4, "fir"),
        ),
        normal(12),
    ),
    Case(
        "freqz",
        lambda b, a, w: (signal.freqz(b, a, 4), signal.freqz(b, worN=w, fs=3)),
        normal(6),
        stable(2),
        normal(3),
    ),
    Case(
        "spectra",
        lambda x, y: (
            signal.welch(x, 2, nperseg=4, average="median"),
            signal.periodogram(x),
            signal.csd(x, y, nperseg=5),
        ),
        normal(12),
        normal(12),
    ),
    Case(
        "boundaries",
        lambda x, w: [ndimage.convolve1d(x, w, mode=m, cval=2, origin=1) for m in BOUNDARIES[:5]],
        normal(3, dtype=complex),
        normal(8, dtype=complex),
    ),
    Case("edges", edges, normal(3, 4, dtype=np.float32)),
    Case(
        "scales",
        lambda x, s: (
            ndimage.gaussian_laplace(x, s),
            ndimage.gaussian_gradient_magnitude(x, (s, 0.5)),
        ),
        normal(3, 4),
        uniform(0.4, 0.6),
    ),
    Case("outputs", into_outputs, normal(3, 4)),
    Case(
        "orders",
        lambda x, q: [
            ndimage.map_coordinates(x, q, None, k % 6, m, 0.5) for k, m in enumerate(BOUNDARIES, 3)
        ],
        normal(50),
        uniform(-60, 110, 1, 9),
    ),
    Case("warped", warped, normal(3, 4), normal(2, 2), normal(2)),
    Case(
        "rotate", lambda x, angle: ndimage.rotate(x, angle, order=1), normal(3, 4), uniform(20, 22)
    ),
    Case(
        "center_of_mass",
        lambda x: (ndimage.center_of_mass(x), ndimage.center_of_mass(x, [[0, 1], [2, 2]], [2, 1])),
        uniform(1, 2, 2, 2),
    ),
]


@pytest.mark.parametrize("case", OPTIONS, ids=lambda case: case.name)
def test_option(case):
    for check in (matches_numpy, first_order):
        check(case, np.random.default_rng(0))


def test_the_program_does_not_grow_with_the_data():
    def loss(x, kernel):
        y = signal.lfilter(kernel, [1, 0.5], ndimage.convolve1d(x, kernel))
        return np.sum(signal.upfirdn(kernel, y, 2, 3) ** 2)

    def size(n):
        gradient = wg.prepare(wg.grad(loss, (0, 1)), np.ones(5 * n), np.ones(n), backend="numpy")
        return int(wg.explain(gradient).split()[3])

    assert size(40) == size(80)


def test_a_zero_weight_hides_a_missing_value():
    x, kernel = np.array([1.0, np.nan, 2.0, 3.0]), np.array([1.0, 0.0, 1.0])
    value, gradient = wg.value_and_grad(lambda x: ndimage.correlate(x, kernel)[1])(x)
    assert value == 3
    np.testing.assert_array_equal(gradient, [1, 0, 1, 0])


def test_the_radius_follows_sigma_when_prepared():
    x = np.arange(9.0) ** 2
    prepared = wg.prepare(ndimage.gaussian_filter, x, 0.5, backend="numpy")
    for sigma in (0.6, 2.0, 0.0):
        np.testing.assert_allclose(prepared(x, sigma), ndimage.gaussian_filter(x, sigma))


def test_bad_options_raise_as_in_scipy():
    with pytest.raises(RuntimeError, match="boundary mode"):
        wg.grad(lambda x: ndimage.laplace(x, mode="edge").sum())(np.ones(3))
    with pytest.raises(wg.TraceError):
        wg.grad(lambda x: ndimage.laplace(y := x**2, output=y).sum())(np.ones((3, 3)))
