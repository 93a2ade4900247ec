"""Sums over data that lies on a Dask cluster, for any operator.

A sum is one primitive of the caller's program. Each of its derivatives and batched forms is again a
sum over the shards, of a function that the workers make with the ordinary operators.
"""

try:
    from distributed import Client, LocalCluster
except ImportError as error:
    raise ImportError(
        'wengert.distributed needs Dask: install it with `pip install "dask[distributed]"`, '
        "or install wengert with the extra `distributed`",
        name="distributed",
    ) from error

from wengert.distributed.sums import sum_over

__all__ = ["Client", "LocalCluster", "sum_over"]
