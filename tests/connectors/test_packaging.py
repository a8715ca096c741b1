"""A built wheel holds everything, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.connectors.commands import Result
from tests.connectors.samples import SPIKE, json_lines, readings

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "stream_ocsvm": "stream_ocsvm",
    "connectors": "stream_ocsvm_connectors",
    "configs": "stream_ocsvm_connectors/presets",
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


def test_the_wheel_is_whole_and_its_command_runs_with_a_preset(folder):
    wheel, wanted = build_wheel(folder)
    site = folder / "site"
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted
        archive.extractall(site)

    command = [sys.executable, "-c", LAUNCH, site, next(site.glob("*.dist-info")), "watch", "--preset", "metrics"]
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(folder / "cache")}
    environment["NUMBA_OPT"] = "0"  # compiles in half the time
    done = subprocess.run(command, input=json_lines(readings()), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert SPIKE in Result(done.stdout, done.stderr).lines
    assert done.stderr.count("Compiling") == 1
