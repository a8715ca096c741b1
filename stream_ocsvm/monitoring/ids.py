"""A short hash of a record, for ids that are the same on a replay."""

import hashlib
import reprlib
from typing import Any

import orjson

_WHOLE = reprlib.Repr()  # unlike `repr`, it sorts keys and stops at a depth
_WHOLE.maxdict = _WHOLE.maxlist = _WHOLE.maxstring = _WHOLE.maxother = 4096


def fingerprint(record: Any) -> str:
    try:
        content = orjson.dumps(record, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # not plain JSON
        content = _WHOLE.repr(record).encode(errors="replace")
    return hashlib.blake2b(content, digest_size=5).hexdigest()
