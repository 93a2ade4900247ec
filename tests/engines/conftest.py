import pytest
from engine_cases import LIBRARIES, engine_named


@pytest.fixture(params=LIBRARIES)
def engine(request):
    return engine_named(request.param)
