"""The table of primitives that test_primitives.py crosses with its checks."""

import importlib
import pkgutil

ROWS = [
    row
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for row in getattr(importlib.import_module(module.name), "ROWS", ())
]
