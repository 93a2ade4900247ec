"""`scipy.spatial`."""

from scipy.spatial.transform import Rotation

from wengert.library.spatial import distances, simplices, trees  # noqa: F401

if getattr(Rotation.identity(), "__dict__", {}).keys() >= {"_quat", "_single"}:
    from wengert.library.spatial import rotations  # noqa: F401
