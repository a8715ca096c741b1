"""A model says so when it cannot keep to its alert rate."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.samples import as_dicts, gaussian


def warnings_after(rows, **settings):
    monitor = Monitor(**settings)
    monitor.process(as_dicts(rows))
    return {warning.kind: warning.message for warning in monitor.warnings()}


@pytest.mark.parametrize("algorithm", ["ensemble", "ocsvm"])
@pytest.mark.parametrize("draw", ["normal", "exponential", "poisson"])
def test_an_ordinary_stream_gets_no_warning(algorithm, draw):
    assert not warnings_after(getattr(np.random.default_rng(0), draw)(size=(8000, 4)), algorithm=algorithm)


def test_a_tail_that_has_swallowed_the_threshold_is_named_and_the_remedy_works(caplog):
    rows = np.c_[gaussian(8000, 2), np.exp(2 * gaussian(8000, 1, seed=1))]
    assert "the long tail of 'c'" in warnings_after(rows, algorithm="ocsvm")["cannot_alert"]
    assert "cannot alert" in caplog.text
    assert not warnings_after(rows, algorithm="ensemble")


def test_alerts_far_above_the_rate_are_told_unless_they_are_forgiven():
    rows = gaussian(5000)
    rows[4000:, 0] += 20
    assert "on 20." in warnings_after(rows)["alerts_too_often"]
    assert not warnings_after(rows, direction={"a": "down"})
