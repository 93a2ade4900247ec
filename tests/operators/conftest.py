import pytest

import wengert as wg


@pytest.fixture(params=["direct", "prepared"])
def run(request):
    """`run(g, *args, **kwargs)` calls `g`: as it is, or as native code."""

    def call(g, /, *args, **kwargs):
        if request.param == "prepared":
            g = wg.prepare(g, *args, kwargs=kwargs)
        return g(*args, **kwargs)

    return call
