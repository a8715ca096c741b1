"""The realised alert rate on streams that hold no anomaly."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from stream_ocsvm import OneClassEnsemble, OneClassSVM

from .page import table

SHAPE = (1_000_000, 4)
RATES = (1e-2, 1e-3, 1e-4)
COLUMNS = [(kind, rate) for kind in (OneClassEnsemble, OneClassSVM) for rate in RATES]

STREAMS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "Gaussian": lambda rng: rng.normal(size=SHAPE),
    "Log-normal": lambda rng: rng.lognormal(size=SHAPE),
    "Student, 3 degrees of freedom": lambda rng: rng.standard_t(3, SHAPE),
    "Cauchy": lambda rng: rng.standard_cauchy(SHAPE),
    "Poisson, mean 5": lambda rng: rng.poisson(5, SHAPE),
    "Poisson, mean 0.1": lambda rng: rng.poisson(0.1, SHAPE),
    "Autocorrelated, 0.9": lambda rng: lfilter([1], [1, -0.9], rng.normal(size=SHAPE), axis=0),
    "Autocorrelated, 0.99": lambda rng: lfilter([1], [1, -0.99], rng.normal(size=SHAPE), axis=0),
    "Gaussian, 100 features": lambda rng: rng.normal(size=(SHAPE[0] // 4, 100)),
}


def section() -> str:
    rows = []
    for name, draw in STREAMS.items():
        stream = draw(np.random.default_rng(0))
        shares = ((kind(alert_rate=r).score_learn_many(stream).decision < 0).mean() / r for kind, r in COLUMNS)
        rows.append([name, *(f"{share:.2f}×" for share in shares)])
    return table(["Stream", *(f"`{kind.__name__}`, {rate:g}" for kind, rate in COLUMNS)], rows)
