"""Between an estimator and one model of a monitor."""

from stream_ocsvm.config import MonitorSettings, resuming
from stream_ocsvm.errors import InputError
from stream_ocsvm.model.kinds import Estimator, Parts, estimator_from, parts_of
from stream_ocsvm.records import Key

from .keys import KeyState
from .state import MonitorState


def estimator_of(state: MonitorState, key: Key, view: str | None) -> Estimator:
    views = state.settings.views
    is_known = key in state.store.by_key or key in state.keys
    if not is_known or view not in (None, *views):
        raise InputError(f"There is no model for key {key!r} and view {view!r}. See .keys and .settings.views.")
    number = views.index(view) if view else 0
    detector = (state.store.by_key.get(key) or state.cold_stream(key)).detectors[number]
    return estimator_from(
        Parts(state.settings.algorithm, state.parameters[number], detector, state.models.feature_names(number))
    )


def state_around(estimator: Estimator, given: MonitorSettings | None, origin: str) -> MonitorState:
    parts = parts_of(estimator)
    settings = MonitorSettings.checked(algorithm=parts.algorithm, views=("value",), **parts.parameters.model_dump())
    if given is not None:
        settings = resuming.resumed(given, settings, None, origin)
    state = MonitorState(settings, None, map(str, parts.features))
    state.store.adopt([KeyState(None, {}, [parts.detector.copy(state.parameters[0])])])
    if ignored := state.ignored_columns():
        state.forget(ignored)
    return state
