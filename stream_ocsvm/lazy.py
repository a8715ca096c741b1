"""Imports a package's exports on first use, so that a program which only wants settings does not wait for Numba."""

from importlib import import_module
from typing import Any


def attribute(package: str, name: str, homes: dict[str, str]) -> Any:
    """Serve a package's `__getattr__`. `homes` gives the module of each name."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f".{homes[name]}", package), name)
