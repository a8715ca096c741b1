"""Nothing that a release offered may go. The lists are written once, by that release, and never again."""

import importlib
from pathlib import Path

import pytest

import stream_ocsvm
from stream_ocsvm.moved import MOVED
from tests.released.interface import SECTIONS, listed

RELEASED = {line for path in Path(__file__).parent.glob("*.txt") for line in path.read_text().splitlines()}

# What old pickles name, and what a program had reason to import from a module of release 0.1.
OLD_NAMES = {
    "columns": "Columns Record",
    "durations": "seconds per_second amount",
    "errors": "StreamOcsvmError SettingsError InputError SnapshotError SettingsMismatch",
    "estimators": "OneClassSVM SVDD Verdicts load from_snapshot",
    "incidents": "SCHEMA_VERSION Event Incident Tracker",
    "monitor": "Monitor Outcome",
    "parameters": "Parameters DEFAULTS MAX_BUDGET MAX_FEATURES suggestion",
    "schema": "NameProblem Schema TIME_NAMES as_number covers",
    "settings": "MonitorSettings Emit STRUCTURAL",
    "snapshot": "FORMAT_VERSION PathLike encode decoding read write",
    "tables": "Key Problem Table flatten",
    "times": "epoch_seconds plain",
    "transformer": "TimeContext",
    "views": "Aspect aspects_of",
}


@pytest.mark.parametrize("section", SECTIONS)
def test_all_that_was_released_is_still_there(section):
    promised = {line for line in RELEASED if line.startswith(f"{section}: ")}
    assert len(promised) > 10
    assert sorted(promised - listed(section)) == []


@pytest.mark.parametrize("old", OLD_NAMES)
def test_an_old_module_path_gives_todays_objects(old):
    module = importlib.import_module(f"stream_ocsvm.{old}")
    for name in OLD_NAMES[old].split():
        found = getattr(module, name)
        assert found is getattr(stream_ocsvm, name, found)


@pytest.mark.parametrize("old", MOVED)
def test_every_old_module_has_a_home(old):
    with pytest.raises(AttributeError, match=f"stream_ocsvm.{old}"):
        importlib.import_module(f"stream_ocsvm.{old}").no_such_name  # noqa: B018


def test_a_module_that_never_was_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("stream_ocsvm.estimator")
