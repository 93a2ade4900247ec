"""`scipy.signal`."""

from wengert.library.signal import (  # noqa: F401
    convolutions,
    designs,
    filters,
    peaks,
    resampling,
    smoothing,
    spectra,
)
