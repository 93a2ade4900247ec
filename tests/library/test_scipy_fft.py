"""`scipy.fft` and `scipy.fftpack`."""

import itertools

import numpy as np
import pytest
from rule_checks import Case, normal, rule_test, uniform
from scipy import fft, fftpack

import wengert as wg

TRIGONOMETRIC = [fft.dct, fft.dst, fft.idct, fft.idst]
COMPLEX = normal(3, 4, dtype=complex)

CASES = [
    Case("by-position", lambda z: fft.ifft(z, 5, 0, "ortho", False, 2), COMPLEX),
    Case("hermitian", lambda z: (fft.hfft2(z), fft.hfftn(z, (2, 5), norm="forward")), COMPLEX),
    Case("hermitian-inverse", lambda x: (fft.ihfft2(x), fft.ihfftn(x, 5, 0)), normal(3, 4)),
    Case("frequencies", lambda d: (fft.fftfreq(5, d), fft.rfftfreq(4, d=d)), uniform(1, 2)),
    Case("cosine-complex", lambda z: (fft.dct(z, 1, 5, 0), fft.idstn(z, 4, axes=1)), COMPLEX),
    Case(
        "cosine-single",
        lambda x: (fft.dctn(x, s=(2, 5), norm="ortho"), fft.idctn(x), fft.dstn(x, 3)),
        normal(3, 4, dtype=np.float32),
    ),
    Case(
        "hankel",
        lambda a: (fft.fht(a, 0.3, 0.5), fft.fht(a, 0.3, 1, 0.2, 0.4), fft.ifht(a, 0.3, 1, 0, 0.4)),
        normal(2, 6),
    ),
    Case(
        "packed",
        lambda x: [f(x, n, 0) for f in (fftpack.rfft, fftpack.irfft) for n in (None, 3, 7)],
        normal(4, 2),
    ),
    Case(
        "older-signatures",
        lambda z: (
            fftpack.fft(z, 3),
            fftpack.ifft2(z),
            fftpack.idct(z),
            fftpack.dstn(z, 1, (2, 2)),
        ),
        COMPLEX,
    ),
    Case(
        "periodic-filters",
        lambda x, z: (fftpack.diff(x, 2, 3.0), fftpack.hilbert(z), fftpack.shift(x, 0.3)),
        normal(6),
        normal(5, dtype=complex),
    ),
]
test_rule = rule_test(CASES)


def test_every_convention_has_scipys_matrix():
    options = list(itertools.product((1, 2, 3, 4), (None, "ortho", "forward"), (None, True, False)))

    def every(x):
        return np.array(
            [f(x, k, norm=n, orthogonalize=o) for f in TRIGONOMETRIC for k, n, o in options]
        )

    found = wg.jacobian(every, mode="reverse")(np.ones(3))
    np.testing.assert_allclose(found, every(np.eye(3)).mT, atol=1e-14)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fft.dct(x, 5),
        lambda x: fft.fft(x, workers=0),
        lambda x: fft.idst(x, norm="unitary"),
        lambda x: fftpack.fftn(x[None], 3),
    ],
)
def test_bad_options_raise_as_in_scipy(call):
    with pytest.raises(ValueError):
        wg.jit(call, backend="numpy")(np.ones(4))


def test_the_order_of_a_hankel_transform_is_not_differentiated():
    with pytest.raises(wg.TraceError, match="only by its signal"):
        wg.grad(lambda mu: fft.fht(np.arange(4.0), 0.3, mu).sum())(1.0)
