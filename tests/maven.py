"""Fetches Java libraries with Maven, and keeps them in a cache outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-ocsvm" / "jars"

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_PROJECT = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-ocsvm</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>{}</dependency>"
_NOTHING_ELSE = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"


def is_installed() -> bool:
    return all(map(shutil.which, ("java", "mvn")))


def jars(*artifacts: str, alone: bool = False) -> Path:
    """Return a folder with the jars of each `group:name:version`, and unless `alone`, of all that they need."""
    folder = CACHE / "+".join(artifacts).replace(":", "-")
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            _fetch(artifacts, _NOTHING_ELSE if alone else "", folder)
    return folder


def _fetch(artifacts: tuple[str, ...], exclusions: str, folder: Path) -> None:
    with TemporaryDirectory(dir=CACHE) as project:
        dependencies = "".join(_DEPENDENCY.format(*artifact.split(":"), exclusions) for artifact in artifacts)
        Path(project, "pom.xml").write_text(_PROJECT.format(dependencies))
        command = ["mvn", "--batch-mode", "--quiet", _COPY_DEPENDENCIES, "-DincludeScope=runtime"]
        maven = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if maven.returncode:
            raise RuntimeError(f"Maven could not fetch {', '.join(artifacts)}:\n{maven.stdout}{maven.stderr}")
        Path(project, "target", "dependency").rename(folder)  # last, so that a folder in the cache is whole
