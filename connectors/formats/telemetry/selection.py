"""Which series are watched, and what the user is told about the others."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from stream_ocsvm.config import suggestion
from stream_ocsvm.records import matches

log = logging.getLogger(__name__)

REMEMBERED_NAMES = 1 << 14


class Selection:
    """`patterns` are metric names with wildcards. Those that start with "!" leave series out."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.wants_all = not patterns
        self._wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
        self._unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        self._unmatched = list(self._wanted)
        self._names: set[str] = set()
        self._said: set[str] = set()
        self._has_wanted = False
        self.wants = lru_cache(REMEMBERED_NAMES)(self._wants)

    def _wants(self, *names: str) -> bool:
        """A histogram goes by several names: its own, and that of its count or sum."""
        if len(self._names) < REMEMBERED_NAMES:
            self._names.add(names[0])
        wanted_by = [pattern for pattern in self._wanted if any(matches(pattern, name) for name in names)]
        self._unmatched = [pattern for pattern in self._unmatched if pattern not in wanted_by]
        is_wanted = bool(wanted_by or not self._wanted) and not any(matches(one, names[0]) for one in self._unwanted)
        self._has_wanted |= is_wanted
        return is_wanted

    @property
    def has_refused_all(self) -> bool:
        return bool(self._names) and not self._has_wanted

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
