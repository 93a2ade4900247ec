"""`scipy.signal`."""

from wengert.library.signal import (  # noqa: F401
    convolutions,
    filters,
    resampling,
    smoothing,
    spectra,
)
