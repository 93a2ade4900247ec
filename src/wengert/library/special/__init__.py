"""`scipy.special`. It is slow to import, so these rules wait until the user has imported it."""

from wengert.library.special import (  # noqa: F401
    bessel,
    bessel_relatives,
    distributions,
    elementary,
    elliptic,
    error_functions,
    exponential_sums,
    gammas,
    harmonics,
    hypergeometric,
    integrals,
    spherical_bessel,
)
