"""Puts measured tables into docs/benchmarks.md, each between the pair of comments that bears its name."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from . import forest

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
PACKAGES = ("numba", "numpy", "river", "pysad", "scikit-learn", "kafka-python")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _place(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)


def require_places(names: Iterable[str]) -> None:
    for name in names:
        if not _place(name).search(PAGE.read_text(encoding="utf-8")):
            raise SystemExit(f"{PAGE} has no place for {name!r}. Add <!-- {name} --> and <!-- /{name} --> to it.")


def publish(name: str, text: str) -> None:
    PAGE.write_text(_place(name).sub(lambda _: f"{text}\n", PAGE.read_text(encoding="utf-8")), encoding="utf-8")


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return (
        f"Measured on {os.cpu_count()} cores of {model[1] if model else platform.processor()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}, "
        + ", ".join(f"{package} {version(package)}" for package in PACKAGES)
        + f", Random Cut Forest {forest.VERSION}."
    )
