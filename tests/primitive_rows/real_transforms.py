"""Transforms of real signals."""

from functools import partial

import numpy as np
import scipy.fft

from primitive_rows.row import COMPLEX, REAL, Row, array
from wengert.primitives.real_transforms import RealFourier, RealSignal, Trigonometric

SIGNALS = [[array(2, 4)], [array(7, 3)]]

ROWS = [
    Row("real-fourier", RealFourier(0), partial(np.fft.rfft, axis=0), SIGNALS, REAL),
    *(
        Row(
            f"real-signal-{n}",
            RealSignal(1, n),
            lambda z, n=n: np.fft.irfft(z, n) * n,
            [[array(2, 3)]],
            COMPLEX,
        )
        for n in (4, 5)
    ),
    Row(
        "cosine-transform",
        Trigonometric(0, False, 2),
        partial(scipy.fft.dct, axis=0, norm="ortho"),
        SIGNALS,
        REAL,
    ),
]
