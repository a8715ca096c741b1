"""The monitor's settings, as values and as text."""

import pytest

from stream_ocsvm import Monitor, MonitorSettings, SettingsError
from stream_ocsvm.config.durations import per_second, seconds


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alert_rte": 0.1}, "There is no setting 'alert_rte'. Did you mean 'alert_rate'?"),
        ({"maxkeys": 1}, "Did you mean 'max_keys'?"),
        ({"max_keys": 0}, "max_keys cannot be 0"),
        ({"confirm": "5/3"}, "such as 3/5"),
        ({"direction": {"cpu": "higher"}}, "'up', 'down' or 'both'"),
        ({"tolerance": {"cpu": -1}}, "tolerance.cpu cannot be -1"),
        ({"tolerance": "cpu"}, "field=value"),
        ({"views": "maen:8"}, "Did you mean 'mean'?"),
        ({"close_after": "soon"}, "such as '2h'"),
        ({"fields": "cpu", "ignore": "cpu"}, "'cpu' is in fields, but is also ignored"),
    ],
    ids=str,
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(SettingsError) as caught:
        Monitor(**settings)
    assert message in str(caught.value)


def test_text_means_the_same_as_values():
    as_text = Monitor(fields="a, b.c", tolerance="b.c=2", confirm="3 of 5", half_life="none", adapt_after="90")
    as_values = Monitor(fields=["a", "b.c"], tolerance={"b": {"c": 2}}, confirm="3/5", half_life=None, adapt_after=90)
    assert as_text.settings == as_values.settings


def test_named_settings_override_a_settings_object():
    settings = Monitor(MonitorSettings(key="host", budget=16), budget=32).settings
    assert (settings.key, settings.budget) == ("host", 32)


@pytest.mark.parametrize(
    ("text", "length"),
    [("250ms", 0.25), ("90s", 90), ("1.5 min", 90), ("1h30m", 5400), ("7d", 604_800), ("2W", 1_209_600)],
)
def test_durations(text, length):
    assert seconds(text) == length


@pytest.mark.parametrize(("text", "rate"), [("1/day", 1 / 86_400), ("3 / 12h", 3 / 43_200), ("0.5/min", 1 / 120)])
def test_rates(text, rate):
    assert per_second(text) == pytest.approx(rate)


@pytest.mark.parametrize("text", ["", "0s", "-1h", "1 month", "1h30", "2,5h"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(SettingsError, match="a duration is a positive number and a unit"):
        Monitor(half_life=text)
