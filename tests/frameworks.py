"""JAX and PyTorch, for the tests that the stage `peers` of `.ci/run` lists."""

import importlib
import os

import pytest


def framework(name):
    """The module. If it is missing the test skips, except where CI has promised to install it."""
    is_required = os.environ.get("WENGERT_REQUIRE_FRAMEWORKS")
    return importlib.import_module(name) if is_required else pytest.importorskip(name)
