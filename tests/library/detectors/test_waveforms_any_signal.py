"""Whatever a signal does, and whenever an operator accepts it, the verdicts are numbers and survive a restart."""

import numpy as np
import orjson
import pytest

from stream_ocsvm import Monitor
from tests.library.detectors.signals import records, waveforms

SETTINGS = [{}, {"period": 2}, {"period": 3000}, {"budget": 2}, {"adapt_after": 0}, {"views": "spectrum"}]


def piece(rng):
    at = np.arange(int(rng.choice([30, 700, 2500])))
    noise, wave = rng.normal(size=len(at)), np.sin(2 * np.pi * at / rng.choice([2.1, 9, 17, 60, 400]))
    kinds = [noise, wave, wave, wave + 0.1 * noise, np.sign(wave), 0 * at, at, np.where(noise > 1, wave, np.nan)]
    return kinds[rng.integers(len(kinds))] * rng.choice([1, 1, 1, 1, 1e-300, 1e-9, 1e9, 1e300])


def check(seed):
    rng = np.random.default_rng(seed)
    monitor = waveforms(**{"adapt_after": 600} | SETTINGS[seed % len(SETTINGS)])
    if rng.random() < 0.3:
        monitor.fit(records(np.concatenate([[1.0], piece(rng), piece(rng)])))
    for _ in range(8):
        twin = Monitor.restore(monitor.dump_header(), map(monitor.dump_key, monitor.keys))
        given = [record | {"other": 1.0} for record in records(piece(rng))]
        own, other = monitor.process(given), twin.process(given)
        assert np.isfinite(own.score).all() and np.array_equal(own.score, other.score)
        assert all(b"null" not in orjson.dumps(line["because"]) for line in own.events[::20])
        if rng.random() < 0.4:
            monitor.accept()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_any_signal(seed):
    check(seed)
