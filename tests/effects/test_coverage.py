"""A short run of the coverage study."""

import numpy as np

from validation.effects import coverage_study as coverage


def test_intervals_cover_about_as_often_as_they_should():
    rates = coverage.study("Overdispersed Poisson, HC3", 120)
    # Three standard errors of a rate.
    assert (rates > 0.95 - 3 * np.sqrt(0.05 * 0.95 / 120)).all()
    assert rates.mean() < 0.99
