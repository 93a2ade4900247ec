"""`scipy.spatial.transform.Rotation`, from SciPy 1.17 on. Before that it is a compiled class."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wengert.library.held import moving_as, on_held
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import ALWAYS, implements
from wengert.library.spatial import quaternions
from wengert.library.tracer import Unsupported, tracer


def _reals(x: Any, *last: int) -> Any:
    found = as_array(x)
    if found.dtype.kind == "c" or found.shape[found.ndim - len(last) :] != last:
        raise ValueError(f"an array must be real, and its shape must end in {last}")
    return as_array(found, np.float64)


def _quaternions(rotation: Any) -> Any:
    if getattr(rotation, "python_type", type(rotation)) is not Rotation:
        raise Unsupported("it is not given a Rotation")
    q = as_array(tracer().field(rotation, "_quat"))
    return q[0] if tracer().field(rotation, "_single") else q


def _rotation(q: Any) -> Any:
    model = Rotation(np.ones(q.shape))
    return tracer().new_object(Rotation, **vars(model) | {"_quat": as_array(np.atleast_2d(q))})


def _in_radians(angles: Any, degrees: Any) -> Any:
    return np.deg2rad(angles) if degrees else angles


@implements(Rotation)
def _construct(
    quat: Any, normalize: Any = True, copy: Any = True, scalar_first: Any = False
) -> Any:
    q = np.roll(_reals(quat, 4), -1, -1) if scalar_first else _reals(quat, 4)
    return _rotation(quaternions.normalised(q) if normalize else q.copy() if copy else q)


@implements(Rotation.from_quat)
def _from_quat(quat: Any, *, scalar_first: Any = False) -> Any:
    return _construct(quat, scalar_first=scalar_first)


@implements(Rotation.from_rotvec)
def _from_rotvec(rotvec: Any, degrees: Any = False) -> Any:
    return _rotation(quaternions.from_rotation_vector(_in_radians(_reals(rotvec, 3), degrees)))


@implements(Rotation.from_matrix)
def _from_matrix(matrix: Any, *, assume_valid: Any = False) -> Any:
    m = _reals(matrix, 3, 3)
    return _rotation(
        quaternions.from_matrix(m if assume_valid else quaternions.nearest_rotation(m))
    )


@implements(Rotation.from_euler)
def _from_euler(seq: Any, angles: Any, degrees: Any = False) -> Any:
    angles = _reals(angles)
    shape = Rotation.from_euler(seq, np.zeros(angles.shape)).as_quat().shape[:-1]
    angles = _in_radians(angles.reshape(*shape, len(seq)), degrees)
    return _rotation(quaternions.from_euler(seq, angles))


@implements(Rotation.from_mrp)
def _from_mrp(mrp: Any) -> Any:
    p = _reals(mrp, 3)
    square = np.sum(p * p, -1, keepdims=True)
    return _rotation(np.concatenate([2 * p, 1 - square], -1) / (1 + square))


@implements(Rotation.identity)
def _identity(*args: Any, **kwargs: Any) -> Any:
    return _rotation(Rotation.identity(*args, **kwargs).as_quat())


# With traced fields, a known rotation can be carried by a loop that goes on to change it.
ALWAYS.update([Rotation.identity, Rotation.from_quat, Rotation.from_rotvec, Rotation.from_euler])


@implements(Rotation.concatenate)
def _concatenate(rotations: Any) -> Any:
    if not isinstance(rotations, list | tuple):
        raise Unsupported("it is not given a list")
    return _rotation(np.concatenate([np.atleast_2d(_quaternions(r)) for r in rotations]))


@implements(Rotation.as_quat)
def _as_quat(self: Any, canonical: Any = False, *, scalar_first: Any = False) -> Any:
    q = _quaternions(self)
    q = q * quaternions.canonical_sign(q) if canonical else q.copy()
    return np.roll(q, 1, -1) if scalar_first else q


@implements(Rotation.as_matrix)
def _as_matrix(self: Any) -> Any:
    return quaternions.matrix(_quaternions(self))


@implements(Rotation.as_rotvec)
def _as_rotvec(self: Any, degrees: Any = False) -> Any:
    v = quaternions.rotation_vector(_quaternions(self))
    return np.rad2deg(v) if degrees else v


@implements(Rotation.as_euler)
def _as_euler(self: Any, seq: Any, degrees: Any = False, *, suppress_warnings: Any = False) -> Any:
    Rotation.from_rotvec([0.3, 0.5, 0.7]).as_euler(seq)  # It raises for a bad sequence.
    angles = quaternions.euler_angles(seq, _quaternions(self))
    return np.rad2deg(angles) if degrees else angles


@implements(Rotation.as_mrp)
def _as_mrp(self: Any) -> Any:
    q = _quaternions(self)
    q = np.where(q[..., 3:] < 0, -q, q)
    return q[..., :3] / (1 + q[..., 3:])


@implements(Rotation.magnitude)
def _magnitude(self: Any) -> Any:
    q = _quaternions(self)
    return 2 * np.arctan2(np.linalg.norm(q[..., :3], axis=-1), abs(q[..., 3]))


@implements(Rotation.apply)
def _apply(self: Any, vectors: Any, inverse: Any = False) -> Any:
    m, v = _as_matrix(self), _reals(vectors, 3)
    m = m.mT if inverse else m
    return v @ m.T if m.ndim == 2 else np.sum(m * v[..., None, :], -1)


@implements(Rotation.inv)
def _inverse(self: Any) -> Any:
    return _rotation(_quaternions(self) * np.array([-1, -1, -1, 1]))


@implements(Rotation.__mul__)
def _compose(self: Any, other: Any) -> Any:
    return _construct(quaternions.product(_quaternions(self), _quaternions(other)))


@implements(Rotation.__pow__)
def _power(self: Any, n: Any) -> Any:
    q, n = _quaternions(self), _reals(n).reshape(())
    power = quaternions.from_rotation_vector(n * quaternions.rotation_vector(q))
    return _rotation(power * np.where(abs(n) == 1, quaternions.canonical_sign(q), 1))


@implements(Rotation.__getitem__)
def _item(self: Any, indexer: Any) -> Any:
    if (q := _quaternions(self)).ndim == 1 or isinstance(indexer, tuple):
        raise TypeError("this rotation cannot be indexed so")
    return _rotation(q[indexer].copy())


def _principal(form: Any) -> Any:
    """The unit quaternion at which a quadratic form is largest."""
    return np.linalg.eigh(form)[1][:, -1]


def _mean_of(q: Any, weights: Any) -> Any:
    return Rotation.from_quat(q).mean(weights).as_quat()


@implements(Rotation.mean)
def _mean(self: Any, weights: Any = None) -> Any:
    q = np.atleast_2d(_quaternions(self))
    if q.ndim > 2:
        raise Unsupported("the rotations have several axes")
    found = on_held(_mean_of, q, weights)
    exact = _principal((q.T if weights is None else q.T * _reals(weights)) @ q)
    return _rotation(moving_as(found, exact * np.sign(exact @ found)))


def _aligning(a: Any, b: Any, weights: Any) -> Any:
    rotation, distance = Rotation.align_vectors(a, b, weights)[:2]
    return rotation.as_quat(), distance


@implements(Rotation.align_vectors)
def _align_vectors(a: Any, b: Any, weights: Any = None) -> Any:
    """Davenport's form, whose largest eigenvalue stays simple where singular values are equal."""
    a, b = _reals(a, 3), _reals(b, 3)
    if a.ndim != 2 or len(a) < 2:
        raise Unsupported("it is not given two or more pairs of vectors")
    w = _reals(np.ones(len(a)) if weights is None else weights)
    require(np.isfinite(w) & (w > 0), "the weights are positive and finite")
    found, distance = on_held(_aligning, a, b, w)
    profile, twist = (a.T * w) @ b, w @ np.cross(b, a)
    trace = np.trace(profile)
    corner = profile + profile.T - trace * np.eye(3)
    exact = _principal(np.block([[corner, twist[:, None]], [twist, trace]]))
    misfit = (a - b @ quaternions.matrix(exact).T) * np.sqrt(w)[:, None]
    rotation = _rotation(moving_as(found, exact * np.sign(exact @ found)))
    return rotation, moving_as(distance, np.linalg.norm(misfit))
