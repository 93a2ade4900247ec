import gc
import os

# The workers share the cores, and a BLAS thread spins while it waits.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """The tables of cases live as long as the run, and each full collection would scan them."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
