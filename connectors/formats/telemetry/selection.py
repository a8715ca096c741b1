"""Which series are watched, and what the user is told about the others."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from stream_ocsvm.config import suggestion
from stream_ocsvm.records import matches

log = logging.getLogger(__name__)

REMEMBERED_NAMES = 1 << 17

# Metrics that tell of whatever collects them. A pattern asks for them by having their word in it.
_HOUSEKEEPING = {
    "go_": ["go_*"],
    "promhttp": ["promhttp_*"],
    "python_": ["python_gc_*", "python_info"],
    "scrape": ["scrape_*", "*_scrape_*duration*"],
    "build_info": ["*_build_info"],
    "internal_": [f"internal_{part}" for part in ("agent", "gather", "memstats", "parser", "process", "write")],
    "stream_ocsvm": ["stream_ocsvm_*"],
}
# What /series serves. Watched through /federate, it would feed on itself.
_OWN_VERDICTS = frozenset(f"stream_ocsvm_{name}" for name in ("value", "expected", "low", "high", "excess"))


class Selection:
    """`patterns` are metric names with wildcards. Those that start with "!" leave series out.

    Housekeeping is left out unless a pattern asks for it, as "go_*" and "*" do, and "node_*" does not.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.wants_all = not patterns
        self._wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
        self._unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        self._unmatched = list(self._wanted)
        self._names: set[str] = set()
        self._said: set[str] = set()
        self._has_wanted = False
        self.wants = lru_cache(REMEMBERED_NAMES)(self._wants)
        self.is_housekeeping = lru_cache(REMEMBERED_NAMES)(self._is_housekeeping)

    def _wants(self, *names: str) -> bool:
        """A histogram goes by several names: its own, and that of its count or sum."""
        if len(self._names) < REMEMBERED_NAMES:
            self._names.add(names[0])
        wanted_by = [pattern for pattern in self._wanted if any(matches(pattern, name) for name in names)]
        self._unmatched = [pattern for pattern in self._unmatched if pattern not in wanted_by]
        is_wanted = bool(wanted_by or not self._wanted) and not any(matches(one, names[0]) for one in self._unwanted)
        is_wanted = is_wanted and not self.is_housekeeping(names[0])
        self._has_wanted |= is_wanted
        return is_wanted

    def _is_housekeeping(self, name: str) -> bool:
        if name in _OWN_VERDICTS:
            return True
        words = [word for word, patterns in _HOUSEKEEPING.items() if any(matches(one, name) for one in patterns)]
        asking = (one for one in self._wanted if one == "*" or any(word in one.casefold() for word in words))
        if not words or any(matches(one, own) for one in asking for own in (name, f"{name}_count", f"{name}_sum")):
            return False
        self.skip("an exporter's own housekeeping (--series '*' takes it in)", name)
        return True

    @property
    def has_refused_all(self) -> bool:
        return bool(self._names) and not self._has_wanted

    def refusal(self, source: str) -> str:
        """Why nothing is watched, if it `has_refused_all`."""
        if self.wants_all:
            return f"{source} holds only an exporter's own housekeeping. To watch that, add --series '*'."
        return f"--series leaves out every series in {source}."

    def skip(self, kind: str, name: str) -> None:
        """Say, once for each kind, that a sample is not watched."""
        if kind not in self._said:
            self._said.add(kind)
            log.info("Skipping %s, such as those of %.80r.", kind, name)

    def warn_of_unmatched(self) -> None:
        if self._names:
            for pattern in self._unmatched:
                hint = suggestion(pattern, self._names) or f" The names include {min(self._names)!r:.80}."
                log.warning("No series so far is named %r, which --series asks for.%s", pattern, hint)
            self._unmatched = []
