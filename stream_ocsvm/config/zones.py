"""Time zones, by name or by offset."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from .parameters import suggestion


@lru_cache(maxsize=16)
def named(name: str) -> tzinfo:
    """Read "Europe/Paris", "UTC" or "+05:30"."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-length if offset[1] == "-" else length)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggestion(name, available_timezones()).removeprefix(" Did you mean ").removesuffix("?")
        example = hint or "'Europe/Paris'"
        raise ValueError(
            f"there is no such zone; give a name such as {example}, or an offset such as '+05:30'"
        ) from None
