"""A fit stays the reference, and fields that stop coming are missed."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.detectors.machines import after_fit, lathe, opened, records


def wearing(seed, count=32_000):
    rows = np.random.default_rng(seed).normal([3, 70], [0.2, 2], (count, 2))
    rows[2000:, 0] += np.arange(count - 2000) * 0.2 / 1500
    return rows


@pytest.mark.parametrize("preset", [None, "sensors"])
def test_wear_opens_one_drift_incident_that_says_how_far(preset):
    [(row, line)] = opened(after_fit(wearing(0), 2000, preset=preset), "drift").items()
    [reason] = line["because"]
    assert 6 * 1500 <= row <= 9 * 1500 and line["severity"] == "warning"
    assert reason["feature"] == "a" and reason["expected"] == pytest.approx(3, abs=0.02)
    assert reason["value"] == pytest.approx(3 + row * 0.2 / 1500, abs=0.2)
    assert "deviations above" in reason["text"]


def test_without_a_fit_or_with_a_forecast_there_is_no_drift():
    assert not opened(Monitor().process(records(wearing(1))), "drift")
    assert not opened(after_fit(wearing(1), 2000, preset="metrics"), "drift")


def test_accept_moves_the_reference_and_further_wear_is_drift_again():
    rows = wearing(2)
    monitor = Monitor(preset="sensors").fit(records(rows[:2000]))
    assert len(opened(monitor.process(records(rows[2000:16_000], 2000)), "drift")) == 1
    assert [line["outcome"] for line in monitor.accept() if line["cause"] == "drift"] == ["accepted"]
    [row] = opened(monitor.process(records(rows[16_000:], 16_000)), "drift")
    assert 6 * 1500 <= row <= 9 * 1500


def test_drift_ends_when_the_machine_is_mended():
    rows = np.vstack([wearing(3, 16_000), wearing(4, 2000)])
    lines = after_fit(rows, 2000, preset="sensors").incidents
    assert [line.get("outcome") for line in lines if line["cause"] == "drift"] == [None, "recovered"]


def test_modes_of_the_fit_are_no_drift_but_wear_within_one_is():
    rows, mode, _ = lathe(np.random.default_rng(5), 140)
    assert not opened(after_fit(rows, 8000, preset="sensors"), "drift")
    rows[:, 2] += (mode == 2) * np.maximum(np.arange(len(rows)) - 8000, 0) * 0.02 / 3000
    lines = opened(after_fit(rows, 8000, preset="sensors"), "drift").values()
    assert [line["because"][0]["feature"] for line in lines] == ["c"]


def silences(outcome):
    lines = [line for line in outcome.incidents if line["cause"] == "silence"]
    return [([reason["feature"] for reason in line["because"]], line.get("outcome")) for line in lines]


@pytest.mark.parametrize("preset", [None, "metrics", "sensors"])
def test_fields_that_stop_together_are_one_silence_until_they_return(preset):
    rows = np.random.default_rng(6).normal(0, 1, (1000, 3))
    rows[500:800, 1:] = np.nan
    outcome = Monitor(preset=preset).process(records(rows))
    assert silences(outcome) == [(["b", "c"], None), (["b", "c"], "recovered")]
    assert 500 < next(iter(opened(outcome, "silence"))) < 530


@pytest.mark.parametrize("share", [0.02, 0.3, 0.6, 0.9])
def test_a_field_that_is_often_missing_is_not_missed(share):
    rng = np.random.default_rng(7)
    rows = rng.normal(0, 1, (20_000, 2))
    rows[rng.random(20_000) > share, 1] = np.nan
    assert not silences(Monitor().process(records(rows)))


def test_a_field_that_paused_in_the_history_or_was_accepted_may_pause_again():
    rows = np.random.default_rng(8).normal(0, 1, (3000, 2))
    rows[np.arange(3000) % 1000 >= 700, 1] = np.nan
    assert not silences(after_fit(rows, 1200))
    monitor = Monitor()
    assert silences(monitor.process(records(rows[:900]))) == [(["b"], None)]
    monitor.accept()
    assert not silences(monitor.process(records(rows[900:], 900)))
