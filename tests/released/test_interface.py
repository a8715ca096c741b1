"""Nothing that a release documented may go. Each list is made with that release, and only then pruned to its docs."""

from pathlib import Path

import pytest

from tests.released.interface import SECTIONS, listed

RELEASED = {line for path in Path(__file__).parent.glob("*.txt") for line in path.read_text().splitlines()}


@pytest.mark.parametrize("section", SECTIONS)
def test_all_that_was_released_is_still_there(section):
    promised = {line for line in RELEASED if line.startswith(f"{section}: ")}
    assert len(promised) > 10
    assert sorted(promised - listed(section)) == []
