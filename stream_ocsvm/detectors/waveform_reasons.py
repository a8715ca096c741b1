"""Says what is odd about a waveform as an engineer would, with the curves that show it."""

import math
from typing import Any

import numpy as np

from stream_ocsvm.config.views import CYCLE, SPECTRUM
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.waveforms.signal import BINS, DEVIATION, JOLT, ROUGHNESS, SEGMENT, SWING
from stream_ocsvm.engine.waveforms.views import View
from stream_ocsvm.features.waveforms import SIZE, samples

from .contract import Reason, figure, reason
from .waveform_model import WaveformModel

FLAT = 0.2  # of the normal swing
MOSTLY = 0.5  # of the difference from the normal stretch, that a reason has to account for
CLEARER = 2.0  # times the curve's excess, if the stretch's size is to give the reason
FEW = 4.0  # bends as large as the largest, if they are to be a spike and not chatter
DETAIL = 96  # values in a curve that has to show single samples


def reasons_of(field: str, model: WaveformModel) -> list[Reason]:
    """Of the views that alert now. A new tone also misshapes each cycle, so its frequency goes first."""
    alerting = {name: view for name, view in model.views.items() if view.excess > 1}
    step, found = model.signal.pace, []
    if spectrum := alerting.pop(SPECTRUM, None):
        found.append(_of_spectrum(field, spectrum, step))
    if alerting:
        found.append(own := _of_stretch(field, model, alerting, step))
        if own["aspect"].endswith("swing"):  # a change of size moves every frequency
            found.reverse()
    return found


def describe_period(period: float, step: float) -> str:
    if not period:
        return "no period"
    timed = f" ({figure(period * step)} s, {figure(1 / (period * step))} Hz)" if step else ""
    return f"a period of {figure(period)} records{timed}"


def _of_stretch(field: str, model: WaveformModel, alerting: dict[str, View], step: float) -> Reason:
    """It is drawn as a whole cycle. A gap hides that for longer than a part of it."""
    noun, size = "cycle" if model.course.period else "stretch", alerting.pop(SIZE, None)
    view = model.views[CYCLE]
    if math.isnan(view.excess):
        view = next(iter(alerting.values()), view)
    normal = view.normal * view.unit / math.sqrt(max(1 - view.normal @ view.normal, 1e-12))
    seen, end, span = view.level + view.seen, view.next_end - view.hop, round(view.span)
    normal += np.median(seen - normal)  # the parts that are as usual then lie on each other
    told = _of_curve(field, noun, seen, normal)
    if size and not view.excess * CLEARER > size.excess:
        told = _of_size(field, noun, size) or told
    if told["aspect"].endswith(("roughness", "spike")):
        seen, normal = _in_detail(samples(model.signal, end - span, end), seen, normal)
    elif told["aspect"].endswith("swing"):  # no part is as usual, but the cycles before show the level
        before = samples(model.signal, end - 5 * span, end - 2 * span)
        normal += before.mean() - normal.mean() if len(before) and np.isfinite(before).all() else 0.0
    width = view.span / len(seen)
    axis = ("seconds", width * step) if step else ("records", width)
    return told | _curves(noun, *axis, seen, normal, max(np.ptp(seen), np.ptp(normal)))


def _of_swing(field: str, noun: str, swing: float, expected: float) -> Reason:
    strength = "weak" if swing < expected else "strong"
    what = f"is flat where a {noun} should be" if swing < FLAT * expected else f"has a {strength} {noun}"
    text = f"{field} {what}: it swings by {figure(swing)}, expected {figure(expected)}"
    return reason(field, f"{noun}'s swing", swing, expected, text)


def _of_curve(field: str, noun: str, seen: Array, normal: Array) -> Reason:
    expected, own, usual = float(np.ptp(normal)), seen - seen.mean(), normal - normal.mean()
    if np.ptp(seen) < FLAT * expected:
        return _of_swing(field, noun, float(np.ptp(seen)), expected)
    gain = float(own @ usual / square) if (square := usual @ usual) else math.inf
    if 0 < gain < math.inf and (gain - 1) ** 2 * square > MOSTLY * np.sum((own - usual) ** 2):
        return _of_swing(field, noun, gain * expected, expected)
    worst = abs(seen - normal).argmax()
    off = seen.item(worst) - normal.item(worst)
    part = f"part of it is {figure(abs(off))} too {'high' if off > 0 else 'low'}"
    text = f"{field} has a misshapen {noun}: {part}, in a swing of {figure(expected)}"
    return reason(field, f"{noun}'s shape", seen.item(worst), normal.item(worst), text)


def _of_size(field: str, noun: str, view: View) -> Reason | None:
    """None if its size has changed in no way that has a name."""
    seen, normal = view.seen.tolist(), (np.expm1(view.normal) * view.usual).tolist()
    change = np.log1p(view.seen / view.usual) - view.normal
    largest = abs(change).max()
    if min(abs(change[[SWING, DEVIATION]])) >= MOSTLY * largest and change[SWING] * change[DEVIATION] > 0:
        return _of_swing(field, noun, seen[SWING], normal[SWING])
    added = (seen[ROUGHNESS] ** 2 - normal[ROUGHNESS] ** 2) * view.span
    if change[JOLT] >= MOSTLY * largest and added <= FEW * seen[JOLT] ** 2:
        text = (
            f"{field} has a spike: a value is {figure(seen[JOLT])} off its neighbours, expected {figure(normal[JOLT])}"
        )
        return reason(field, "spike", seen[JOLT], normal[JOLT], text)
    if abs(change[ROUGHNESS]) >= MOSTLY * largest:
        value, expected = seen[ROUGHNESS], normal[ROUGHNESS]
        what = f"has a rough {noun}" if value > expected else f"has too smooth a {noun}"
        text = f"{field} {what}: values are {figure(value)} off their neighbours, expected {figure(expected)}"
        return reason(field, f"{noun}'s roughness", value, expected, text)
    return None


def _in_detail(values: Array, seen: Array, normal: Array) -> tuple[Array, Array]:
    """Averages hide a spike. So draw, of every few samples, the one that is furthest from them."""
    count, places = min(len(values), DETAIL), np.linspace(0, 1, 2 * len(values) + 1)[1::2]
    if count < len(seen) or np.isnan(values).any():
        return seen, normal
    smooth, usual = (np.interp(places, np.linspace(0, 1, 2 * len(seen) + 1)[1::2], own) for own in (seen, normal))
    edges = np.arange(count) * len(values) // count
    above, below = np.maximum.reduceat(values - smooth, edges), np.minimum.reduceat(values - smooth, edges)
    middles = edges + len(values) // count // 2
    return smooth[middles] + np.where(above > -below, above, below), usual[middles]


def _of_spectrum(field: str, view: View, step: float) -> Reason:
    power, seen, usual = view.seen + view.unit, np.sqrt(view.seen), np.sqrt(view.usual)
    outside = np.log(power / power.clip(view.low, view.high))
    peak = int(abs(outside).argmax())
    has_risen, around = outside[peak] > 0, slice(max(peak - 2, 0), peak + 3)
    peak = around.start + int(((seen - usual) * (1 if has_risen else -1))[around].argmax())
    centre = peak + 1.0
    if 0 < peak < BINS - 1:  # a tone lies between bins, and the power of its neighbours shows where
        gained = abs(view.seen - view.usual)[peak - 1 : peak + 2]
        centre += (gained[2] - gained[0]) / (gained.sum() or 1.0)
    unit, width = ("Hz", 1 / (SEGMENT * step)) if step else ("cycles a record", 1 / SEGMENT)
    near = f"near {figure(centre * width)} {unit}"
    where = near if np.count_nonzero(outside * outside[peak] > 0) < BINS // 4 else f"over a wide band, most {near}"
    value, expected = float(seen[peak]), float(usual[peak])
    text = (
        f"{field}'s energy has {'risen' if has_risen else 'fallen'} {where}: "
        f"amplitude {figure(value)}, expected {figure(expected)}"
    )
    told = reason(field, "amplitude at a frequency", value, expected, text) | {"frequency": float(centre * width)}
    return told | _curves(SPECTRUM, unit, width, seen, usual, max(seen.max(), usual.max()))


def _curves(of: str, unit: str, step: float, seen: Array, normal: Array, swing: float) -> dict[str, Any]:
    """Rounded to about a thousandth of their swing, to keep a line short."""
    decimals = min(3 - math.floor(math.log10(swing)), 100) if swing > 0 else 3
    seen_list, normal_list = (curve.round(decimals).tolist() for curve in (seen, normal))
    return {"curves": {"of": of, "unit": unit, "step": step, "seen": seen_list, "normal": normal_list}}
