"""Keeps the module paths of release 0.1 working, for old imports and for the class names in old pickles."""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and those that hold its names today.
MOVED = {
    "columns": ["records.columns"],
    "context": ["features.context"],
    "counting": ["records.counting"],
    "detector": ["model.detector"],
    "durations": ["config.durations"],
    "estimators": ["model.estimators", "monitoring.loading"],
    "fitted": ["model.fitted"],
    "incidents": ["monitoring.incidents", "monitoring.tracker"],
    "jobs": ["model.driver"],
    "monitor": ["monitoring.monitor"],
    "narrator": ["monitoring.events"],
    "one_row": ["model.one_row"],
    "packing": ["records.packing"],
    "panel": ["monitoring.view_models", "monitoring.causes"],
    "parameters": ["config.parameters"],
    "schema": ["records.schema", "records"],
    "settings": ["config.settings"],
    "silence": ["monitoring.silence"],
    "snapshot": ["snapshots.container", "snapshots.files"],
    "streams": ["monitoring.keys"],
    "tables": ["records.batches", "records"],
    "times": ["records.times"],
    "transformer": ["features.transformer"],
    "views": ["config.views"],
}


def _look_up(old: str, name: str) -> Any:
    for home in () if name.startswith("__") else MOVED[old]:
        if hasattr(module := import_module(f"{__package__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module '{__package__}.{old}' has no attribute {name!r}")


class _OldPaths(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, old = fullname.partition(".")
        return ModuleSpec(fullname, self) if package == __package__ and old in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module.__name__.partition(".")[2])


def install() -> None:
    sys.meta_path.append(_OldPaths())
