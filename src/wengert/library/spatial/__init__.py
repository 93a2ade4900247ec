"""`scipy.spatial`."""

from wengert.library.spatial import distances  # noqa: F401
