"""Rows for the primitives behind `scipy.special`. Its functions are tested in tests/library."""

from scipy import special

from primitive_rows.row import DOUBLE
from primitive_rows.scalars import ANY, row
from wengert.library.special.error_functions import erfcx
from wengert.primitives.special import stand_in

ROWS = [
    row("special", erfcx, special.erfcx, [ANY], "dD"),
    row("stand_in", lambda x: stand_in(x + x, 2 * x), lambda x: 2 * x, [ANY], DOUBLE),
]
