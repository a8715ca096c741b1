"""The logs of nginx and Apache, as they are."""

import pytest
from stream_ocsvm_connectors.formats import access_log

from tests.connectors.formats.web_log import FAULT_TIME, log_with_errors

COMMON = '::1 - ann [01/May/2024:10:00:00 +0200] "GET /a?token=b HTTP/1.1" 304 -'
FIELDS = {
    "time": "2024-05-01T10:00:00+02:00",
    "client": "::1",
    "method": "GET",
    "path": "/a",
    "status": 304,
    "bytes": 0,
}


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (COMMON, {"agent": None}),
        (f'example.org:80 {COMMON} "-" "a \\"b\\" 1"', {"agent": 'a \\"b\\" 1'}),
        (f'{COMMON} "-" "curl" "10.0.0.1" 0.25', {"agent": "curl", "duration": 0.25}),
        (f'{COMMON} "-" "curl" rt=0.25 urt="-" cache=HIT', {"agent": "curl", "rt": 0.25, "cache": "HIT"}),
        (COMMON.replace("GET /a?token=b HTTP/1.1", r"\x16\x03\x01"), {"agent": None, "method": "-", "path": "-"}),
    ],
)
def test_an_entry_gives_its_fields(line, fields):
    assert access_log.records(line) == [FIELDS | fields]


def test_a_rise_in_errors_is_found_in_the_raw_log(run):
    result = run("watch", "--strict", "--window", "10s", "--categories", "status,method", stdin=log_with_errors())
    first = next(event for event in result.events if event["time"] >= FAULT_TIME)
    assert first["time"][:18] == FAULT_TIME[:18]
    assert "status" in str(first["because"])


def test_columns_that_are_asked_for_by_number_are_still_given(run):
    assert "Watching 'column_8'" in run("watch", "--fields", "column_8", stdin=log_with_errors()[:5000]).err
