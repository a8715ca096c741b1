"""Runs the benchmarks and writes their tables and plot into docs/benchmarks.md."""

import logging
from pathlib import Path
from pkgutil import resolve_name

import cyclopts

from . import page


def main(
    *,
    adbench: Path | None = None,
    series_dir: Path | None = None,
    nab_dir: Path | None = None,
    skab_dir: Path | None = None,
    plant_dir: Path | None = None,
    waveforms_dir: Path | None = None,
    only: str = "",
) -> None:
    """Run it on an idle machine. A section whose input is not given is left as it is.

    Parameters
    ----------
    adbench
        ADBench's folder of .npz files, adbench/datasets/Classical.
    series_dir
        The folder of labelled server metrics, with a folder of .npz files for each set.
    nab_dir
        A clone of NAB.
    skab_dir
        SKAB's data folder.
    plant_dir
        The folder of the Tennessee Eastman runs.
    waveforms_dir
        The folder of signals from the UCR Anomaly Archive.
    only
        The sections to run, such as "speed,latency".
    """
    logging.disable()
    # Each section's function and its arguments. Only those that run are imported, since each has its own needs.
    sections: dict[str, tuple[str, list[object]]] = {
        "accuracy": ("accuracy:section", [adbench]),
        "budget": ("budget:section", [adbench]),
        "scenarios": ("scenarios:section", []),
        "calibration": ("calibration:section", []),
        "fleet": ("fleet:section", [series_dir]),
        "series": ("series:section", [series_dir]),
        "nab": ("nab:section", [nab_dir]),
        "skab": ("machines:skab_section", [skab_dir]),
        "plant": ("machines:plant_section", [plant_dir]),
        "waveforms": ("waveforms:section", [waveforms_dir]),
        "waveform-speed": ("waveforms:speed_section", []),
        "presets": ("scaling:presets_section", []),
        "cost": ("presets:cost_section", []),
        "speed": ("speed:section", []),
        "latency": ("speed:latency_section", []),
        "scaling": ("scaling:section", []),
        "windows": ("windows:section", []),
        "fleet-cost": ("fleet:cost_section", []),
        "backfill": ("backfill:section", []),
        "checkpoints": ("checkpoints:section", []),
        "endurance": ("endurance:section", []),
        "kafka": ("kafka_tables:section", []),
        "kafka-state": ("kafka_state:section", []),
    }
    possible = [name for name, (_, arguments) in sections.items() if None not in arguments]
    wanted = only.split(",") if only else possible
    if unknown := set(wanted) - set(possible):
        raise SystemExit(f"Cannot run {unknown.pop()!r}. With these inputs, choose from {', '.join(possible)}.")
    page.require_places(wanted)
    page.publish("hardware", page.hardware())
    for name in wanted:
        function, arguments = sections[name]
        text = resolve_name(f"{__package__}.{function}")(*arguments)
        print(f"{name}\n\n{text}\n", flush=True)
        page.publish(name, text)


if __name__ == "__main__":
    cyclopts.run(main)
