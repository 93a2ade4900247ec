"""`scipy.ndimage`. As there, the arithmetic is in double precision whatever the image's dtype."""

from wengert.library.ndimage import filters, geometry, measurements, ranks, spectra  # noqa: F401
