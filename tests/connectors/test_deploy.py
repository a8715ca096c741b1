"""The files in deploy/, as systemd and Prometheus read them."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from stream_ocsvm_connectors.kafka.metrics import DaemonMetrics
from stream_ocsvm_connectors.sinks.pager import Pager
from stream_ocsvm_connectors.sinks.settings import PagingSettings

from tests.connectors.commands import wait_until
from tests.connectors.formats.telemetry.servers import scripted
from tests.connectors.receivers import get
from tests.connectors.samples import written

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT, RULES = DEPLOY / "stream-ocsvm.service", DEPLOY / "rules.yml"

HEALTHY = {
    "up": "1x60",
    "stream_ocsvm_ready": "1x60",
    "stream_ocsvm_query_lag_seconds": "15x60",
    "stream_ocsvm_lag": "900000-10000x60",  # catching up
    "stream_ocsvm_records_total": "0+100x60",
    "stream_ocsvm_pages_refused_total": "0x60",
    "stream_ocsvm_pages_dropped_total": "0x60",
}
TROUBLES = [
    (None, {}),
    (None, {"up": "1x55 0 0 0 1 1", "stream_ocsvm_ready": "1x55 0 0 0 0 0"}),  # a restart
    ("Down", {"up": "1x30 0x30"}),
    ("Down", {"up": "1x30 stale"}),
    ("NotReady", {"stream_ocsvm_ready": "1x30 0x30"}),
    ("Behind", {"stream_ocsvm_query_lag_seconds": "0+60x60"}),
    ("Behind", {"stream_ocsvm_lag": "0+500x60"}),
    ("NoRecords", {"stream_ocsvm_records_total": "0+100x30 3000x30"}),
    ("PagesLost", {"stream_ocsvm_pages_refused_total": "0x50 1x10"}),
]


def checked(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_systemd_finds_no_fault_in_the_unit(program):
    assert UNIT.name not in checked(program("systemd-analyze"), "verify", UNIT)


def test_each_rule_fires_for_its_own_trouble_alone(program, folder):
    def case(alert, changes):
        series = (HEALTHY | changes).items()
        firing = [{"labels": f'{{alertname="StreamOcsvm{alert}"}}', "value": 1}] if alert else []
        expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": f'{name}{{job="stream-ocsvm"}}', "values": own} for name, own in series],
            "promql_expr_test": [{"expr": expression, "eval_time": "60m", "exp_samples": firing}],
        }

    tests = {"rule_files": [str(RULES)], "tests": [case(*each) for each in TROUBLES]}
    checked(program("promtool"), "check", "config", DEPLOY / "prometheus.yml")
    checked(program("promtool"), "test", "rules", written("tests.yml", json.dumps(tests)))


def test_the_units_command_serves_every_metric_that_the_rules_use(start, folder, hook):
    command = re.search(r"ExecStart=/usr/bin/env stream-ocsvm (.*)", UNIT.read_text().replace("\\\n", ""))[1]
    command = re.sub(r"(/etc|%S)/stream-ocsvm/", "", command).replace("9464", "0")
    with scripted('{"status": "success", "data": {"resultType": "matrix", "result": []}}') as server:
        written("watch.toml", f'prometheus = "{server.url}"\nquery = {{load = "load"}}\nwebhook = "{hook.url}"\n')
        process = start(*shlex.split(command))
        url = "http://" + re.search(r"readyz on (127\.0\.0\.1:\d+)", process.err.until("Asking"))[1]
        wait_until(lambda: b"stream_ocsvm_ready 1" in get(f"{url}/metrics").data)
        served = set(re.findall(r"(?m)^stream_ocsvm_\w+", get(f"{url}/metrics").data.decode()))
        process.terminate()
        process.result()
    of_daemon = {family.name for family in DaemonMetrics(Pager(PagingSettings())).registry.collect()}
    assert set(re.findall(r"stream_ocsvm_\w+", RULES.read_text())) - served == {"stream_ocsvm_lag"} <= of_daemon
