"""How the engine's functions are compiled and cached."""

import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)

_ENGINE = "stream_ocsvm.engine"
_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)

# Nothing compiled allocates, so it needs neither Numba's runtime nor checks on division.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}


def compiled(function: Function) -> Function:
    """Compile a function that only other compiled code calls. NaN and infinity keep their meaning."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, fastmath={"contract"}, **_OPTIONS))


def compiled_sum(function: Function) -> Function:
    """Like `compiled`, but free to reorder additions, without which a sum does not vectorise."""
    flags = {"contract", "reassoc", "nsz"}
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, fastmath=flags, **_OPTIONS))


def _source_digest(module: str) -> str:
    """Of a program's module and all that it imports of the engine."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name.startswith(_ENGINE) and name not in sources:
            sources[name] = Path(file).read_bytes()
            for origin, names in _IMPORT.findall(sources[name].decode()):
                origin = resolve_name(origin, sys.modules[name].__package__)
                waiting += [origin, *(f"{origin}.{inner}" for inner in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:12]


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, event: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            log.warning("Compiling stream-ocsvm for this CPU. This happens once and takes up to a minute.")

    def on_end(self, event: Any) -> None:
        pass


class _PreferredFolder:
    """Numba's first choice of a folder for the cache, whether or not it can be written."""

    @staticmethod
    def from_function(function: Callable[..., Any], file: str) -> Any:
        locator = caching.UserProvidedCacheLocator if numba.config.CACHE_DIR else caching.InTreeCacheLocator
        return locator(function, file)


class _PreferredCache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_PreferredFolder,)


class _SharedCache(caching.NullCache):  # type: ignore[misc]
    """Numba passes over a folder that it cannot write. This reads there too, so root can compile for other users."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.own = function, caching.NullCache()
        with suppress(RuntimeError):  # no folder is writable
            self.own = caching.FunctionCache(function)
        self.save_overload, self.flush = self.own.save_overload, self.own.flush

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError, RuntimeError):
            if found := _PreferredCache(self.function).load_overload(signature, context):
                return found
        return self.own.load_overload(signature, context)


@cache
def entry_point(function: Callable[..., Any], signature: str) -> Callable[..., Any]:
    """Return the machine code for a function that Python calls, from the cache on disk if it is there."""
    # Numba checks only the function's own file for changes, not the files of what it calls.
    digest = _source_digest(function.__module__)
    function.__qualname__ = f"{function.__name__}_{digest}{'_checked' * CHECKS_BOUNDS}"
    dispatcher = numba.njit(function, fastmath={"contract"}, **_OPTIONS)
    dispatcher._cache = _SharedCache(function)
    with event.install_listener("numba:compile", _Announcer()):
        try:
            return cast(Callable[..., Any], dispatcher.compile(signature))
        except (EOFError, pickle.UnpicklingError):  # a cache file was cut short
            dispatcher.recompile()  # empties the cache
            return cast(Callable[..., Any], dispatcher.compile(signature))
