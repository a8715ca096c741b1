"""The logs of nginx and Apache, as they are."""

import socket
import subprocess
import time
from datetime import UTC, datetime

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
        (COMMON.replace("ann", "ann [van] dyke"), {"agent": None}),
        ("example.org:80 " + COMMON.replace("ann", "ann dyke"), {"agent": None}),
        (COMMON.replace("- ann", "ident ann"), {"agent": None}),
        (f'{COMMON} "-" "curl" 410 612', {"agent": "curl", "extra_1": 410, "extra_2": 612}),  # Apache's combinedio
        (f'{COMMON} "-" "curl" "3.21" 1714550400.123', {"agent": "curl", "extra_1": 3.21, "extra_2": 1714550400.123}),
        (COMMON.replace("GET /a?token=b HTTP/1.1", r"\x16\x03\x01"), {"agent": None, "method": "-", "path": "-"}),
    ],
)
def test_an_entry_gives_its_fields(line, fields):
    assert access_log.parse_entry(line) == FIELDS | fields


NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format timed 'START $bytes_sent $request_time';
    log_format ingress 'START $request_length $request_time [web-80] [] $upstream_addr '
        '$upstream_response_length $upstream_response_time $upstream_status $request_id';
    server {
        listen unix:FOLDER/in;
        access_log combined.log; access_log timed.log timed; access_log ingress.log ingress;
        location / { proxy_pass http://unix:FOLDER/silent; proxy_read_timeout 300ms; }
    }
}
""".replace(
    "START",
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"',
)


def test_nginx_itself_logs_a_slow_request_of_a_user_with_two_names(program, folder, tmp_path_factory):
    sockets = tmp_path_factory.mktemp("n")  # their paths must be short
    (folder / "nginx.conf").write_text(NGINX.replace("FOLDER", str(sockets)))
    request = b'GET /a?b HTTP/1.0\r\nUser-Agent: a "b"\r\nAuthorization: Basic YW5uIGR5a2U6eA==\r\n\r\n'
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as client:
        silent.bind(str(sockets / "silent"))
        silent.listen()
        with subprocess.Popen(command) as nginx:
            try:
                while client.connect_ex(str(sockets / "in")):
                    assert nginx.poll() is None
                    time.sleep(0.02)
                client.sendall(request)
                reply = client.makefile("rb").read()
            finally:
                nginx.terminate()
    lines = {name: (folder / f"{name}.log").read_text().strip() for name in ("combined", "timed", "ingress")}
    combined, timed, ingress = map(access_log.parse_entry, lines.values())
    assert " - ann dyke [" in lines["combined"]
    assert (combined["client"], combined["path"], combined["status"]) == ("unix:", "/a", 504)
    assert 0.29 < timed["duration"] < 60
    assert timed == combined | {"extra_1": len(reply), "duration": timed["duration"]}
    assert ingress == combined | {"request_length": len(request), "duration": timed["duration"], "upstream": "web-80"}


def apache(second, status):
    stamp = datetime.fromtimestamp(1_714_521_600 + second, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
    return f'::1 - - [{stamp}] "GET / HTTP/1.1" {status} 5\n'


def test_slow_requests_count_though_apache_stamps_them_with_their_start(run):
    log = "".join(apache(n, 200) * 3 + apache(n - 30, 504) * (2 * (900 <= n < 906)) for n in range(1000))
    result = run("watch", "--window", "10s", "--categories", "status", "--emit", "all", stdin=log)
    assert sum(event["record"]["count"] for event in result.events) == 3012
    [first, *_] = [event for event in result.events if event["alert"]]
    assert first["time"] == "2024-05-01T00:15:00Z"
    assert "504" in str(first["because"])


def test_a_stamp_that_is_far_behind_is_left_as_it_is():
    reader = access_log.AccessLogReader(has_windows=True)
    [batch] = reader.read([apache(second, 200) for second in (7200, 0, 1)], is_last=True)
    assert [record["time"][11:19] for record in batch.records] == ["02:00:00", "00:00:00", "00:00:01"]


def test_a_rise_in_errors_is_found_in_the_raw_log(run):
    result = run("watch", "--strict", "--window", "10s", "--categories", "status,method", stdin=log_with_errors())
    first = next(event for event in result.events if event["time"] >= FAULT_TIME)
    assert first["time"][:18] == FAULT_TIME[:18]
    assert "status" in str(first["because"])


def test_columns_that_are_asked_for_by_number_are_still_given(run):
    assert "Watching 'column_8'" in run("watch", "--fields", "column_8", stdin=log_with_errors()[:5000]).err
