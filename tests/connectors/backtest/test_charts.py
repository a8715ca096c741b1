import numpy as np
import pytest
from stream_ocsvm_connectors.backtest.charts import Thinner, merged


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_to_its_points_and_keeps_the_extremes(seed):
    random = np.random.default_rng(seed)
    count, points = random.integers(1, 20_000), random.integers(500, 5000)
    x, values = np.sort(random.integers(0, count, count)).astype(float), random.normal(size=count)
    values[1:][random.random(count - 1) < 0.3] = np.nan
    details = [tuple(sorted(random.integers(0, count, 2))) for _ in range(random.integers(0, 100))]
    thinner = Thinner(x, details, points)
    kept = thinner.extremes(values)
    assert len(kept) == len(thinner.x) <= points
    assert (np.diff(thinner.x) >= 0).all()
    assert (np.nanmin(kept), np.nanmax(kept)) == (np.nanmin(values), np.nanmax(values))
    assert all(values[first] in kept or np.isnan(values[first]) for first, _ in details[:10])
    low, high = thinner.envelope(values - 1, values + 1)
    assert not ((kept <= low) | (kept >= high)).any()


def test_a_falling_line_still_falls():
    x = np.arange(10_000.0)
    assert (np.diff(Thinner(x, [], 500).extremes(-x)) < 0).all()


def test_spans_are_joined_where_they_overlap_and_then_where_they_are_closest():
    starts, ends = np.array([20.0, 0, 1, 6]), np.array([21.0, 4, 2, 7])
    assert merged(starts, ends, 9).tolist() == [[0, 4], [6, 7], [20, 21]]
    assert merged(starts, ends, 2).tolist() == [[0, 7], [20, 21]]
