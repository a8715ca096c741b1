"""The views of a waveform as `TimeContext` gives them, against NumPy and SciPy."""

import pickle

import numpy as np
import pytest
from scipy import signal

from stream_ocsvm import OneClassSVM, SettingsError, TimeContext
from tests.library.detectors.signals import dented, records, steady


def last_features(context, given):
    for record in given[:-1]:
        context.learn_one(record)
    return context.transform_one(given[-1])


def test_a_cycle_is_the_last_period_averaged_down():
    values = np.random.default_rng(0).normal(5, 1, 200)
    features = last_features(TimeContext(["value", "cycle"], period=80), records(values))
    cells = values[-80:].repeat(2).reshape(32, 5).mean(axis=1)
    assert features.pop("x") == values[-1]
    assert features == pytest.approx({f"x:cycle:{n}": own for n, own in enumerate(cells - cells.mean())})


def test_a_spectrum_is_the_median_of_the_last_periodograms():
    values = np.random.default_rng(0).normal(np.sin(np.arange(1400)), 0.5)
    features = last_features(TimeContext(["spectrum"]), records(values))
    powers = signal.spectrogram(values[-1280:], window="hann", nperseg=256, noverlap=128, scaling="spectrum")[2]
    power = 2 * np.median(powers, axis=1)[1:] * np.r_[np.ones(127), 2]  # as a sine's squared amplitude
    assert list(features.values()) == pytest.approx(np.log(power + 1e-4 * power.max()))


@pytest.mark.parametrize("period", [None, "0.64s"])
def test_the_period_is_found_or_timed_and_survives_a_pickle(period):
    values = np.sin(np.arange(600) * np.pi / 32)
    context, given = TimeContext(["cycle"], time="time", period=period), records(values, step=0.01)
    assert last_features(context, given[:100]) == {}
    features = last_features(context, given[99:])
    cells = values[-64:].reshape(32, 2).mean(axis=1)
    assert list(features.values()) == pytest.approx(cells, abs=0.02)
    assert pickle.loads(pickle.dumps(context)).transform_one(given[-1]) == features


def test_a_pipeline_scores_the_odd_cycle_highest():
    values, cycle = steady(50, 40, faults={45: dented})
    pipeline, scores = TimeContext(["cycle"]) | OneClassSVM(kernel="rbf", gamma=3, nu=1, scale=False), []
    for record in records(values):
        scores.append(pipeline.score_one(record))
        pipeline.learn_one(record)
    assert cycle[1000 + np.argmax(scores[1000:])] in (45, 46)


@pytest.mark.parametrize("given", [{"period": 1}, {"period": "2s"}, {"counters": ["x"]}])
def test_what_cannot_work_is_refused(given):
    with pytest.raises(SettingsError, match=next(iter(given))):
        TimeContext(["cycle"], **given)
