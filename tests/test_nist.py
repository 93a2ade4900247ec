"""NIST's certified nonlinear regressions. Set WENGERT_NIST to the folder of their .dat files."""

import os
from pathlib import Path

import nist
import numpy as np
import pytest

import wengert as wg

FOLDER = Path(os.environ.get("WENGERT_NIST") or Path(__file__).parents[1] / "../shared/nist")


@pytest.mark.skipif(not FOLDER.is_dir(), reason="WENGERT_NIST names no folder of NIST's files")
@pytest.mark.parametrize("name", nist.MODELS)
def test_fit_reaches_six_certified_digits(name):
    digits = nist.fit(nist.read(FOLDER, name))
    assert digits.parameters >= 6
    assert digits.deviations >= 6
    # Only Lanczos1 may need decimal residuals: in float64 its data has too few digits for s².
    assert digits.deviations_in_float64 >= 6 or name == "Lanczos1"


@pytest.mark.skipif(not FOLDER.is_dir(), reason="WENGERT_NIST names no folder of NIST's files")
@pytest.mark.parametrize("name", nist.MODELS)
def test_curve_fit_reaches_six_certified_digits(name):
    problem, model = nist.read(FOLDER, name), nist.MODELS[name]
    y, *predictors = problem.columns.astype(float)
    found, covariance = wg.optimize.curve_fit(
        lambda x, *b: model(np.array(b), *x), np.array(predictors), y, problem.start
    )
    assert nist.agreeing_digits(found, problem.parameters) >= 6
    deviations = np.sqrt(np.diag(covariance))
    assert nist.agreeing_digits(deviations, problem.deviations) >= (2 if name == "Lanczos1" else 6)
