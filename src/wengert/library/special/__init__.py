"""`scipy.special`."""

from wengert.library.special import elementary  # noqa: F401
