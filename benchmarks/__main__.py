"""Runs the benchmarks and writes their tables and plot into docs/benchmarks.md."""

import logging
from collections.abc import Callable
from pathlib import Path

import cyclopts

from . import accuracy, budget, calibration, endurance, kafka_tables, nab, page, scaling, skab, speed


def main(
    *, adbench: Path | None = None, nab_dir: Path | None = None, skab_dir: Path | None = None, only: str = ""
) -> None:
    """Run it on an idle machine. A section whose data folder is not given is left as it is.

    Parameters
    ----------
    adbench
        ADBench's folder of .npz files, adbench/datasets/Classical.
    nab_dir
        A clone of NAB.
    skab_dir
        SKAB's data folder.
    only
        The sections to run, such as "speed,latency".
    """
    logging.disable()
    sections: dict[str, Callable[[], str]] = {
        "speed": speed.section,
        "latency": speed.latency_section,
        "scaling": scaling.section,
        "presets": scaling.presets_section,
        "endurance": endurance.section,
        "calibration": calibration.section,
        "kafka": kafka_tables.section,
    }
    if adbench:
        sections |= {"budget": lambda: budget.section(adbench), "accuracy": lambda: accuracy.section(adbench)}
    if nab_dir:
        sections["nab"] = lambda: nab.section(nab_dir)
    if skab_dir:
        sections["skab"] = lambda: skab.section(skab_dir)
    wanted = only.split(",") if only else list(sections)
    if unknown := set(wanted) - set(sections):
        raise SystemExit(f"Cannot run {unknown.pop()!r}. With these folders, choose from {', '.join(sections)}.")
    page.publish("hardware", page.hardware())
    for name in wanted:
        text = sections[name]()
        print(f"{name}\n\n{text}\n", flush=True)
        page.publish(name, text)


if __name__ == "__main__":
    cyclopts.run(main)
