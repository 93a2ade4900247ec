"""What the generators of random native programs share."""

import sys

import numpy as np


def assert_agree(found, wanted, tolerance, source):
    """The tolerance is relative to the largest entry of each result, or to 1."""
    for ours, theirs in zip(found, wanted, strict=True):
        slack = tolerance * np.max(abs(theirs), initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=slack, err_msg=source)


def search(check):
    """The command line gives the first seed and the count."""
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            print(seed, error, flush=True)
