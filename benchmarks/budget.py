"""What the budget costs: how well the summary ranks records, against a batch fit on all of them."""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel

from stream_ocsvm import OneClassSVM

from .page import table
from .tabular import SETS, stream

RECORDS = 10_000
BUDGETS = (32, 64, 128, 256, 512, 1024)


def correlations(rows: np.ndarray) -> list[float]:
    models = [OneClassSVM(budget=budget).fit(rows) for budget in BUDGETS]
    gram = laplacian_kernel(rows / models[0].scale_, gamma=models[0].gamma_)  # neither depends on the budget
    exact = svm.OneClassSVM(kernel="precomputed", nu=models[0].nu).fit(gram).decision_function(gram)
    return [spearmanr(-model.score_many(rows), exact).statistic for model in models]


def section(folder: Path) -> str:
    samples = {name: stream(folder, name, 0)[0][:RECORDS] for name in SETS}
    found = {name: correlations(rows) for name, rows in samples.items() if len(rows) == RECORDS}
    found["**Mean**"] = np.mean(list(found.values()), axis=0)
    return table(["Budget", *map(str, BUDGETS)], ([name, *(f"{r:.3f}" for r in found[name])] for name in found))
