"""Tests the share of each value of a category in a window."""

from stream_ocsvm.config.parameters import DEFAULTS

from .chance import NO_DEPARTURE, Departure, Rate
from .departures import Review
from .findings import Cause, Finding, cause_of, is_tolerated, percent
from .tallies import MOST_NAMES, OTHER
from .usual import LONG_MEMORY, Category
from .window_rows import figure_name

NOVELTY_CHANCE = 0.05  # a new value alerts if it is less likely than this to be an old one that had not yet come
NOVELTY_EXCESS = 1.01  # of a value that alerts only for being new
FADED = 0.01  # of a record; a value with less gives up its place when room is needed


def share_cause(name: str, value: str, share: float, expected: float, is_new: bool = False) -> Cause:
    text = f"share of {name} {value} is {percent(share)}, expected {percent(expected)}" + " (it is new)" * is_new
    return cause_of(figure_name(name, value), "share", share, expected, text) | {"category": value}


def review_shares(name: str, counts: dict[str, int], size: int, category: Category, review: Review) -> None:
    """Test and then learn the values of a window that has `size` records."""
    new: list[str] = []
    if not counts.keys() <= category.by_value.keys():
        counts, new = _admit(counts, category)
    departures = {
        value: departure
        for value, rate in category.by_value.items()
        if (departure := rate.see(counts.get(value, 0), size)) is not NO_DEPARTURE or value in new
    }
    if new or any(review.excess(departure) > 1 for departure in departures.values()):
        _find(name, departures, new, size, category, review)
    category.records += size
    for rate in category.by_value.values():
        rate.learn(LONG_MEMORY, review.rules.adapt_after)


def _admit(counts: dict[str, int], category: Category) -> tuple[dict[str, int], list[str]]:
    """Give new values their rates. Return the counts, with those that found no room as one, and the new values."""
    known = category.by_value
    longest = max(known.values(), key=lambda rate: rate.n, default=Rate())
    if len(known) >= MOST_NAMES:
        for value in [value for value, rate in known.items() if rate.k < FADED and rate.calm > LONG_MEMORY]:
            if value not in counts and not any(seen.k for seen in known[value].recent):
                del known[value]
    admitted: dict[str, int] = {}
    new = []
    for value, count in counts.items():
        own = value if value in known or len(known) < MOST_NAMES else OTHER
        admitted[own] = admitted.get(own, 0) + count
        if own not in known:
            known[own] = longest.without_events()  # it has had a share of 0 all along
            new.append(own)
    return admitted, new


def _find(
    name: str, departures: dict[str, Departure], new: list[str], size: int, category: Category, review: Review
) -> None:
    """Shares add up to 1, so rises are taken first: one that is harmless excuses the falls that it brings."""
    for value, departure in sorted(departures.items(), key=lambda item: -item[1].z):
        rate, figure = category.by_value[value], figure_name(name, value)
        if value == OTHER or (category.is_id and rate.total < MOST_NAMES):
            continue
        if departure.z < 0 and review.is_gross(departure) and _is_displaced(rate, category):
            rate.excuse()
        elif review.figure_alerts(figure, rate, departure) or (
            value in new and _is_novel(figure, rate.total, size, len(new), category, review)
        ):
            cause = share_cause(name, value, rate.latest, rate.usual, value in new)
            review.findings.append(Finding(max(review.excess(departure), NOVELTY_EXCESS), cause))


def _is_displaced(fallen: Rate, category: Category) -> bool:
    """Whether another value has risen yet further, in a way that did not alert."""
    depth = -fallen.recent[-1].z
    return any(rate.recent[-1].z > depth and not rate.is_held for rate in category.by_value.values())


def _is_novel(figure: str, count: int, size: int, new: int, category: Category, review: Review) -> bool:
    """Values that have come only once tell how many more are yet to come (Good and Turing)."""
    if not review.may_alert or category.records < DEFAULTS.warmup:
        return False
    one_offs = max(sum(rate.total == 1 for rate in category.by_value.values()) - new, 0)
    chance = min(size / category.records * (1 + one_offs), 1.0) ** count
    return chance <= NOVELTY_CHANCE and not is_tolerated(review.rules.settings, figure, count / size, 0.0)
