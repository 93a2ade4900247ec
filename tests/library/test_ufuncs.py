"""Ufuncs and their calling convention."""

import numpy as np
from rule_checks import Case, exactly, normal, rule_test, uniform

CASES = [
    Case("broadcast", lambda a, b: a * b - b, normal(3, 1), normal(4)),
    Case("weak-scalar", lambda a: 2.5 * a + 1, normal(5, dtype=np.float32)),
    Case("complex", lambda z, x: np.exp(z) / (z + x), normal(3, dtype=complex), uniform(3, 4, 3)),
    Case("abs-at-zero", np.abs, exactly(np.array([0.0, -2.0])), grad=[0, -1]),
    Case("gather", lambda a: a[[0, 2, 2], 1:] @ a.T[1:], normal(3, 4)),
]
test_rule = rule_test(CASES)
