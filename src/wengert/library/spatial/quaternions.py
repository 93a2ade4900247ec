"""Unit quaternions along the last axis, with the scalar part last.

Formulas in the angle have a removable singularity at the identity, where most fits start. There
they are series in its square, so that derivatives of every order are right.
"""

from typing import Any

import numpy as np

from wengert.library.preconditions import require
from wengert.library.tracer import tracer


def _squared_length(v: Any) -> Any:
    return np.sum(v * v, -1, keepdims=True)


def normalised(q: Any) -> Any:
    square = _squared_length(q)
    require(square > 0, "no quaternion is zero")
    return q / np.sqrt(square)


def product(p: Any, q: Any) -> Any:
    (a, b, c, s), (x, y, z, w) = np.moveaxis(p, -1, 0), np.moveaxis(q, -1, 0)
    parts = [
        s * x + w * a + (b * z - c * y),
        s * y + w * b + (c * x - a * z),
        s * z + w * c + (a * y - b * x),
        s * w - (a * x + b * y + c * z),
    ]
    return np.stack(parts, -1)


def canonical_sign(q: Any) -> Any:
    """The sign of the scalar part, or if that is 0 of the first other part that is not."""
    return np.sign(np.sum(np.sign(q) * np.array([4, 2, 1, 8]), -1, keepdims=True))


def from_rotation_vector(v: Any) -> Any:
    square = _squared_length(v) / 4  # Of half the angle.
    is_small = square < 1e-3
    half = np.sqrt(np.where(is_small, 1, square))
    sinc = np.polyval([1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1], square)
    cosine = np.polyval([1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1], square)
    scale = np.where(is_small, sinc, np.sin(half) / half) / 2
    return np.concatenate([v * scale, np.where(is_small, cosine, np.cos(half))], -1)


def rotation_vector(q: Any) -> Any:
    q = q * canonical_sign(q)
    v, w = q[..., :3], q[..., 3:]
    square = _squared_length(v)
    is_small = square < 1e-4
    sine, cosine = np.sqrt(np.where(is_small, 1, square)), np.where(is_small, w, 1)
    series = np.polyval([1 / 9, -1 / 7, 1 / 5, -1 / 3, 1], square / (cosine * cosine)) / cosine
    return 2 * np.where(is_small, series, np.arctan2(sine, w) / sine) * v


def _table(rows: list[list[Any]]) -> Any:
    return np.stack([np.stack(row, -1) for row in rows], -2)


def matrix(q: Any) -> Any:
    x, y, z, w = np.moveaxis(q, -1, 0)
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    return _table(
        [
            [xx - yy - zz + ww, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), yy - xx - zz + ww, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), zz - xx - yy + ww],
        ]
    )


def _polar_factor(m: Any) -> Any:
    """Newton's iteration, scaled to determinant 1. It is interpreted, so that it stays a loop.

    Singular vectors would have no derivative at a rotation, whose singular values are equal.
    """
    for _ in range(10):
        cofactors = np.cross(np.roll(m, -1, -2), np.roll(m, -2, -2))
        size = np.cbrt(np.sum(m[..., :1, :] * cofactors[..., :1, :], -1, keepdims=True))
        m = (m + cofactors / size) / (2 * size)
    return m


def nearest_rotation(m: Any) -> Any:
    volume = np.sum(m[..., 0, :] * np.cross(m[..., 1, :], m[..., 2, :]), -1)
    require(volume > 0, "a matrix keeps orientation")
    return tracer().call(_polar_factor, [m])


def from_matrix(m: Any) -> Any:
    """4 q qᵀ is linear in the matrix. Its row with the largest diagonal entry gives q best."""
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(m, (-2, -1), (0, 1))
    outer = _table(
        [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
    )
    best = np.argmax(np.stack([a, e, i, a + e + i], -1), -1, keepdims=True)
    return normalised(np.sum(np.where((best == np.arange(4))[..., None], outer, 0), -2))


def from_euler(sequence: str, angles: Any) -> Any:
    """Capitals name axes that turn with the body."""
    q = None
    for k, letter in enumerate(sequence):
        half = angles[..., k : k + 1] / 2
        turn = np.sin(half) * np.eye(4)["xyz".index(letter.lower())] + np.cos(half) * np.eye(4)[3]
        q = turn if q is None else product(q, turn) if letter.isupper() else product(turn, q)
    return q


def euler_angles(sequence: str, q: Any) -> Any:
    """Bernardes and Viollet's method. It has no derivative at gimbal lock."""
    order = slice(None, None, -1 if sequence.isupper() else 1)
    i, j, last = ("xyz".index(letter) for letter in sequence.lower()[order])
    k, handedness = 3 - i - j, 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], q[..., k] * handedness
    if last != i:  # A quarter turn about the middle axis makes the outer ones the same.
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    require((middle > 1e-7) & (middle < np.pi - 1e-7), "there is no gimbal lock")
    mean, spread = np.arctan2(b, a), np.arctan2(d, c)
    angles = [mean - spread, middle, mean + spread]
    if last != i:
        angles[1:] = middle - np.pi / 2, angles[2] * handedness
    found = np.stack(angles[order], -1)
    return found - 2 * np.pi * np.sign(found) * (abs(found) > np.pi)
