"""A migration for pickles, which name a class by the module that it was in. Today's name public paths only."""

import sys
from functools import partial
from types import ModuleType

from .lazy import attribute

# Each module that a stored pickle names and that has gone, with where its classes are now.
MOVED = {
    "columns": {"Columns": "records"},
    "estimators": {"OneClassSVM": "model.estimators", "SVDD": "model.estimators"},
    "model.ensemble": {"OneClassEnsemble": "model.estimators"},
    "monitor": {"Monitor": "monitoring.monitor"},
    "settings": {"MonitorSettings": "config.settings"},
    "transformer": {"TimeContext": "features.transformer"},
}


def install() -> None:
    for old, homes in MOVED.items():
        module = sys.modules[f"{__package__}.{old}"] = ModuleType(f"{__package__}.{old}")
        vars(module)["__getattr__"] = partial(attribute, __package__, homes=homes)
