"""The row for the real Schur form. Squares hide the signs, which LAPACK chooses."""

import scipy.linalg

from primitive_rows.row import DOUBLE, Row
from primitive_rows.spectral import Spread
from wengert.primitives import elementwise as el
from wengert.primitives.schur import schur
from wengert.primitives.schur_vectors import SchurForm


def emit_squares(a):
    return [x * x for x in SchurForm(pairs=()).results(a, *schur(el.stop_gradient(a)))]


def numpy_squares(a):
    return [x * x for x in scipy.linalg.schur(a)]


ROWS = [Row("schur_form", emit_squares, numpy_squares, [[Spread((3, 3))]], DOUBLE)]
