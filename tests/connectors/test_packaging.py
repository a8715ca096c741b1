"""A built wheel holds everything, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.connectors.commands import Result
from tests.connectors.samples import SPIKE, json_lines, readings

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "stream_ocsvm": "stream_ocsvm",
    "connectors": "stream_ocsvm_connectors",
}
LAUNCH = """
import sys
from importlib.metadata import Distribution
import stream_ocsvm_connectors
assert stream_ocsvm_connectors.__file__.startswith(sys.argv.pop(1))
sys.exit(Distribution.at(sys.argv.pop(1)).entry_points["stream-ocsvm"].load()())
"""


def build_wheel(folder):
    """From a copy, since a build leaves files beside its source."""
    source = folder / "source"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    wanted = {
        f"{package}/{path.relative_to(source / name)}"
        for name, package in FOLDERS.items()
        for path in (source / name).rglob("*.*")
    }
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source], check=True)
    return next(folder.glob("*.whl")), wanted


def unpack(wheel, site):
    """Return the names of the files, without the metadata."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def run_from(site, *arguments, stdin=""):
    command = [sys.executable, "-c", LAUNCH, site, next(site.glob("*.dist-info")), *arguments]
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(site.parent / "cache")}
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_wheel_is_whole_and_its_command_starts(folder):
    wheel, wanted = build_wheel(folder)
    assert unpack(wheel, folder / "site") == wanted
    assert "--preset" in run_from(folder / "site", "watch", "--help").stdout


@pytest.mark.slow
def test_the_wheel_compiles_once_and_detects_with_a_preset(folder):
    unpack(build_wheel(folder)[0], folder / "site")
    done = run_from(folder / "site", "watch", "--preset", "metrics", stdin=json_lines(readings()))
    assert SPIKE in Result(done.stdout, done.stderr).lines
    assert done.stderr.count("Compiling") == 1
