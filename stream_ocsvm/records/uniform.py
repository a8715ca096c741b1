"""Records that a format hands over by column, which spares making a dict of each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, overload


class UniformRecords(Sequence[dict[str, Any]]):
    """Records that all have the same fields. A dict is made only for one that is looked at."""

    def __init__(self, cells: Mapping[str, Sequence[Any]]) -> None:
        self.cells = cells  # by field; an attribute `columns` would make this look like a data frame
        self._length = len(next(iter(cells.values())))

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, at: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, at: slice) -> "UniformRecords": ...
    def __getitem__(self, at: int | slice) -> "dict[str, Any] | UniformRecords":
        picked: dict[str, Any] = {name: cells[at] for name, cells in self.cells.items()}
        return UniformRecords(picked) if isinstance(at, slice) else picked

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(dict, map(zip, repeat(list(self.cells)), zip(*self.cells.values(), strict=True)))
