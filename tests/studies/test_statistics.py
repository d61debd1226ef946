import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ddpg.studies.statistics import chance_of_beating, iqm_estimate, rank_test

samples = st.lists(st.integers(-5, 5), min_size=1, max_size=15).map(lambda values: np.array(values, float))


@given(samples, samples)
def test_the_values_agree_with_scipy(a, b):
    assert iqm_estimate(a).value == pytest.approx(stats.trim_mean(a, 0.25))
    wins, p_value = stats.mannwhitneyu(a, b, method="asymptotic")
    assert rank_test(a, b) == pytest.approx(np.nan_to_num(p_value, nan=1))
    assert chance_of_beating(a, b).value == pytest.approx(wins / len(a) / len(b))


def test_the_intervals_agree_with_scipy():
    generator = np.random.default_rng(1)
    a, b = generator.normal(0.5, 1, 20), generator.normal(0, 1, 12)
    options = {"method": "percentile", "rng": generator}
    theirs = stats.bootstrap([a], lambda x, axis: stats.trim_mean(x, 0.25, axis), **options).confidence_interval
    assert iqm_estimate(a)[1:] == pytest.approx(tuple(theirs), abs=0.04)
    theirs = stats.bootstrap([a, b], lambda x, y, axis: stats.mannwhitneyu(x, y, axis=axis).statistic / 240, **options)
    assert chance_of_beating(a, b)[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.02)


def test_the_intervals_over_tasks_agree_with_scipys_stratified_bootstrap():
    generator = np.random.default_rng(2)
    a, b = generator.normal([[[0.5], [6]], [[0], [5]]], 1, (2, 2, 12))
    options = {"method": "percentile", "rng": generator}

    def pooled(*tasks, axis):
        return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)

    def mean_chance(a0, a1, b0, b1, axis):
        return sum(stats.mannwhitneyu(*pair, axis=axis).statistic for pair in ((a0, b0), (a1, b1))) / 288

    for ours, samples, statistic in ((iqm_estimate(a), a, pooled), (chance_of_beating(a, b), [*a, *b], mean_chance)):
        theirs = stats.bootstrap(list(samples), statistic, **options).confidence_interval
        assert ours == pytest.approx((statistic(*samples, axis=0), *theirs), abs=0.03)
