"""Reads JSON Lines."""

import orjson

from stream_ocsvm import InputError

from .batch import Batch, Record
from .json_lines import parse_object
from .source import damage


def looks_like_json(line: str) -> bool:
    """Also true of an array, and of the end of an object that `tail -c` cut in two."""
    line = line.strip("\ufeff \t")
    if line.startswith("["):
        return line[1:].lstrip()[:1] in ("", "{", "[", "]", "-", *"0123456789") and line.endswith(("[", "]", ","))
    return line.startswith("{") or (line.endswith("}") and '":' in line and '""' not in line and "{" not in line)


def _record(line: str) -> Record:
    if cause := damage(line):
        raise InputError(cause)
    if line.lstrip().startswith("[{") or line.strip() == "[":
        raise InputError("it starts a JSON array; give one object on each line, as jq -c '.[]' writes them")
    return parse_object(line.encode(errors="replace"))


class ObjectReader:
    def __init__(self, lines_before: int) -> None:
        self._end = lines_before

    def read(self, lines: list[str], is_last: bool) -> Batch:
        first, self._end = self._end + 1, self._end + len(lines)
        numbers = range(first, self._end + 1)
        try:
            records = list(map(orjson.loads, lines))  # the usual case takes no step in Python for a line
            if set(map(type, records)) <= {dict}:
                return Batch(records, numbers, [], self._end)
        except orjson.JSONDecodeError:
            pass
        records, used, bad = [], [], []
        for number, line in zip(numbers, lines, strict=True):
            if line.strip():
                try:
                    records.append(_record(line))
                    used.append(number)
                except InputError as error:
                    bad.append((number, str(error)))
        return Batch(records, used, bad, self._end)
