"""Makes one verdict for each row from the findings of all detectors: the lowest decision counts."""

import math
from collections.abc import Mapping

from stream_ocsvm.detectors.contract import MOST_REASONS, Findings, Objection, lowest


def decide(by_detector: Mapping[str, Findings]) -> Findings:
    """A row's evidence is then by detector."""
    verdicts = lowest(list(by_detector.values()))
    for row, evidence in verdicts.evidence.items():
        verdicts.evidence[row] = {name: own for name, own in zip(by_detector, evidence, strict=True) if own is not None}
    for row, objections in verdicts.objections.items():
        _uphold(verdicts, row, sorted(objections, key=lambda objection: -objection.excess))
    return verdicts


def _uphold(verdicts: Findings, row: int, objections: list[Objection]) -> None:
    """An objection counts as a decision of 1 less its excess. Its reason goes before those of a score."""
    named = {objection.reason["feature"] for objection in objections}
    others = [reason for reason in verdicts.because.get(row, ()) if reason["feature"] not in named]
    weighed = [*objections, *(Objection(reason["share"], reason) for reason in others)][:MOST_REASONS]
    total = sum(objection.excess**2 for objection in weighed)
    verdicts.because[row] = [objection.reason | {"share": objection.excess**2 / total} for objection in weighed]
    excess, decision = objections[0].excess, verdicts.decision.item(row)
    if decision > 1 - excess:
        threshold = verdicts.score.item(row) + decision
        verdicts.score[row] = (threshold if math.isfinite(threshold) else verdicts.score.item(row)) + excess - 1
        verdicts.decision[row] = 1 - excess
    if decision >= 0 or excess > verdicts.excess.item(row):
        verdicts.excess[row] = excess
