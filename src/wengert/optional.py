"""Libraries that wengert works with if the user has imported them, and never imports first."""

import importlib
import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. If another thread is still importing it, this waits for that."""
    return None if sys.modules.get(name) is None else importlib.import_module(name)


def await_imports(package: str) -> None:
    """Let other threads finish with a package and its parts.

    Their imports go in circles. To join one midway can leave either thread with half a module.
    """
    for name in sys.modules.copy():
        if name.partition(".")[0] == package:
            imported(name)
