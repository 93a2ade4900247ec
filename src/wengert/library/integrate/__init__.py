"""`scipy.integrate`, on samples."""

from wengert.library.integrate import sampled  # noqa: F401
