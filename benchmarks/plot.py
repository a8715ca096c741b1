"""Accuracy against speed."""

from matplotlib.figure import Figure

from .detectors import OURS
from .page import PAGE
from .tabular import SETS

PICTURE = PAGE.parent / "images" / "accuracy-speed.png"


def draw(rates: dict[str, float], grades: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    for measure, (axes, label) in enumerate(zip(figure.subplots(1, 2), ("ROC AUC", "average precision"), strict=True)):
        for name, marker in zip(rates, "*XosD^vPh", strict=True):
            axes.scatter(rates[name], grades[name][measure], s=260 if name in OURS else 60, marker=marker, label=name)
        axes.set(xscale="log", xlabel="Records a second on Shuttle", ylabel=f"Mean {label} over {len(SETS)} sets")
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(PICTURE, dpi=100)
