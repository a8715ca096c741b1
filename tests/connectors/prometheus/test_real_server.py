"""docs/prometheus.md against a real Prometheus and Alertmanager. A delay puts a run's present into the past."""

import json
import re
import signal
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from stream_ocsvm_connectors.formats.settings import InputSettings

from tests.connectors.commands import wait_until
from tests.connectors.formats.telemetry import servers
from tests.connectors.prometheus import shop
from tests.connectors.prometheus.shop import DAY, HOUR, SCRAPE, SERVICES, WEEK
from tests.connectors.receivers import Alertmanager
from tests.connectors.samples import written

PAGE = (Path(__file__).parents[3] / "docs/prometheus.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


class Server(NamedTuple):
    url: str
    targets: Path  # that it scrapes
    friday: int  # at noon. From Monday's start to its noon there is a sample every 15 s.
    failing_from: int

    def config(self, another_query=""):
        text = examples("toml")[0].replace("http://localhost:9090", self.url)
        return written("shop.toml", text.replace("[query]", f"[query]\n{another_query}"))

    def query(self, expression):
        return json.loads(servers.get(f"{self.url}/api/v1/query", query=expression))["data"]["result"]


def until(moment):
    return "--query-delay", f"{time.time() - moment - 1:.0f}s"


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("prometheus"), time.time()
    friday = shop.friday_noon(now - 4 * DAY)
    times = np.arange(friday - 3 * WEEK - HOUR, int(now), SCRAPE)
    is_kept = (times % 150 == 0) | (abs(times - friday - 2.75 * DAY) <= 7 * HOUR) | (times > now - HOUR)
    failing_from, targets = int(now) // 300 * 300 - 1800, folder / "targets.json"
    targets.write_text("[]")
    discovered = f"scrape_interval: 200ms\n    file_sd_configs: [files: [{targets}]]"
    settings = re.sub("static_configs:.*", discovered, examples("yaml")[0], flags=re.DOTALL)
    history = shop.openmetrics(times, is_kept, failing_from)
    with servers.prometheus_with_history(program, folder, history, settings) as address:
        yield Server(f"http://{address}", targets, friday, failing_from)


@pytest.fixture
def alertmanager(program, folder, hook):
    """It groups as the route in docs/paging.md does, so an incident's warning and its rise to critical go together."""
    route = {"group_by": ["alertname", "ocsvm_metric"], "group_wait": "3s", "group_interval": "1s"}
    with Alertmanager(program("prometheus-alertmanager", "alertmanager"), folder, hook, route) as running:
        yield running


def test_three_weeks_then_a_quiet_weekend_one_notification_and_the_band(server, start, alertmanager, hook):
    flags = ("--config", server.config(), "--state", "state", "--alertmanager", alertmanager.url, "--emit", "incidents")
    first = start("watch", *flags, *until(server.friday))
    first.err.until("The backfill is done")
    first.send_signal(signal.SIGTERM)
    first.result()
    assert alertmanager.firing() == []

    second = start("watch", *flags, "--http-port", 0)
    address = re.search(r"127\.0\.0\.1:\d+", second.err.until("Paging"))[0]
    server.targets.write_text(json.dumps([{"targets": [address]}]))
    second.err.until("Caught up")
    band, outside = examples("promql")
    wait_until(lambda: alertmanager.notified("firing") and server.query('stream_ocsvm_excess{service="checkout"} > 1'))

    value, low, high = (float(server.query(line)[0]["value"][1]) for line in band.splitlines())
    assert value == pytest.approx(0.2, abs=0.04)
    assert 0 <= low < 0.01 < high < 0.03
    odd = {(each["metric"]["ocsvm_metric"], each["metric"]["service"]) for each in server.query(outside)}
    assert ("errors", "checkout") in odd
    assert len(server.query("stream_ocsvm_expected")) == 2 * len(SERVICES)

    second.send_signal(signal.SIGTERM)
    [incident] = second.result().events
    assert incident["key"] == "checkout"
    assert 0 <= incident["started"] - server.failing_from <= 600
    [notification] = hook.taken
    [alert] = [alert for alert in notification["alerts"] if alert["labels"]["severity"] == "critical"]
    assert notification["commonAnnotations"]["incident"] == incident["incident"]
    assert (alert["labels"]["service"], alert["labels"]["ocsvm_metric"]) == ("checkout", "errors")
    assert alert["generatorURL"].startswith(f"{server.url}/graph?g0.expr=sum+by+%28service%29+%28rate%28http_errors")


def test_a_backtest_is_graded_by_a_query_and_draws_each_series(server, run, folder):
    known = f"group by (service) (http_errors_total{{service='checkout'}}) * (time() > bool {server.failing_from})"
    flags = ("--config", server.config(f'known = "{known}"'), "--label", "known")
    *incidents, summary = run("backtest", *flags, "--report", "page", "--no-sweep").events
    assert (summary["records"], summary["scrapes"]) == (21 * 288 * 2 * len(SERVICES), 21 * 288 * len(SERVICES))
    assert (summary["events_found"], summary["episodes"]) == (1, 1)
    assert (incidents[-1]["key"], incidents[-1]["because"][0]["feature"]) == ("checkout", "errors")
    drawn = json.loads(re.search(r'id="data">(.*?)</script>', (folder / "page").read_text())[1])["sections"][1:]
    assert [{field["name"] for field in each["fields"]} for each in drawn] == [{"traffic", "errors"}] * len(SERVICES)


def test_a_model_of_five_minute_steps_is_quiet_on_healthy_counters_at_fifteen_seconds(server, run):
    flags = ("--prometheus", server.url, "--query", "requests=http_requests_total", "--key", "service")
    monday = server.friday + 2.5 * DAY
    fitting = run("fit", *flags, "--every", "5m", "--backfill", "21d", *until(monday), "-o", "model")
    assert "5 keys, 5 series" in fitting.err
    *incidents, summary = run(
        "backtest", *flags, "--model", "model", "--backfill", "12h", *until(monday + DAY / 2)
    ).events
    assert (incidents, summary["scrapes"], summary["days"]) == ([], 5 * 2880, pytest.approx(0.5, abs=0.02))


def test_a_model_whose_series_the_stream_lacks_names_the_label_in_which_they_differ(server, run):
    flags = ("--prometheus", server.url, "--every", "5m", "--backfill", "1d")
    run("fit", *flags, "--query", "requests=http_requests_total", "-o", "model")
    federated = 'requests=label_replace(http_requests_total, "cluster", "eu", "", "")'
    assert "'cluster'" in run("backtest", *flags, "--query", federated, "--model", "model").err


def test_more_steps_than_the_server_takes_at_once_are_all_read(server, run):
    flags = ("--prometheus", server.url, "--query", "one=vector(1)", "--backfill", "3d")
    assert run("backtest", *flags).events[-1]["records"] == 3 * DAY // SCRAPE


@pytest.mark.parametrize("command", [("watch",), ("backtest",), ("fit", "-o", "model")])
def test_a_wrong_query_stops_the_start_with_the_words_of_prometheus(server, run, command):
    flags = ("--prometheus", server.url, "--backfill", "1h", "--query", "up=up", "--query", "bad=rate(up)")
    assert "query bad: " in (message := run(*command, *flags, code=2).err)
    assert 'expected type range vector in call to function "rate"' in message


def test_every_setting_of_queries_is_explained():
    names = [name for name in InputSettings.model_fields if name.startswith(("prometheus", "query", "backfill"))]
    assert [name for name in names if f"--{name.replace('_', '-')}" not in PAGE and name.upper() not in PAGE] == []
