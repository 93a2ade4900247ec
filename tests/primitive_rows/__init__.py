"""The table of primitives that test_primitives.py crosses with its checks."""

from primitive_rows import arrays, control, scalars

ROWS = [*scalars.ROWS, *arrays.ROWS, *control.ROWS]
