"""The daemon on an ordinary day: its verdicts, metrics and log."""

import json
import subprocess

import psutil
import pytest

from .daemons import COMMAND
from .pipeline import by_id
from .waiting import wait_until


def test_one_partition_gives_the_verdicts_of_watch(single):
    single.feed(1500)
    daemon = single.run("--emit", "all", alert_topic=None)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in single.model.items()]
    lines = "".join(json.dumps(record) + "\n" for record in single.sent[0].values())
    watch = subprocess.run([*COMMAND, "watch", "--emit=all", *flags], input=lines, capture_output=True, text=True)
    assert watch.returncode == 0, watch.stderr

    def verdicts(events):
        return [event | {"id": None, "source": None, "incident": event["incident"] is not None} for event in events]

    assert len(daemon.output) == 1500
    assert any(event["alert"] for event in daemon.output)
    assert verdicts(daemon.output) == verdicts(map(json.loads, watch.stdout.splitlines()))


def test_output_that_is_gathered_in_a_backlog_all_goes_out(either):
    either.feed(21_000)
    either.run()
    either.assert_as_if_uninterrupted()


def test_the_message_key_gives_each_host_its_own_normal(single):
    single.model = {"warmup": 32}
    readings = [(0, key, {"cpu": record["cpu"]}) for _, key, record in single.readings(900, hosts=[0, 1])]
    single.send([*readings, (0, b"web-1", {"cpu": 100.0}), (0, b"web-0", {"cpu": 100.0}), (0, b"\xff", {"cpu": 1})])
    single.run(use_message_key=True)
    late = [each for each in single.read(single.alert_topic) if json.loads(each.value)["source"]["offset"] >= 900]
    assert [(each.key, json.loads(each.value)["key"]) for each in late] == [(b"web-0", "web-0")]


def test_two_topics_keep_their_state_apart(single, new_pipeline):
    other = new_pipeline(partitions=1)
    for _ in range(2):
        single.feed(300)
        other.feed(300, hosts=[0])
        daemon = single.start(topics=[single.topic, other.topic])
        wait_until(lambda daemon=daemon: daemon.metric("records_total") == 600, daemon)
        daemon.stop()
    assert by_id(single.alerts()) == by_id(single.reference() + other.reference())


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_each_codec_is_read_and_written(single, codec):
    single.disconnect()
    single.connect(compression_type=codec)
    single.feed(600)
    single.run(producer={"compression_type": codec})
    assert by_id(single.alerts()) == single.reference()


def test_metrics_and_probes_tell_what_has_happened(pipeline):
    pipeline.send([*pipeline.readings(900), (1, None, b"{")])
    daemon = pipeline.start()
    wait_until(lambda: daemon.metric("records_total") == 901 and daemon.metric("keys") == 9, daemon)
    wait_until(lambda: daemon.metric("lag") == 0, daemon)
    assert daemon.metric("alerts_total") == len(pipeline.reference())
    assert daemon.metric("bad_records_total") == 1
    assert 9 <= daemon.metric("support_vectors") <= 9 * pipeline.model["budget"]
    assert daemon.metric("batch_seconds_count") >= 1
    assert daemon.metric("snapshot_age_seconds") > 0
    assert f'stream_ocsvm_bad_records_total{{partition="1",topic="{pipeline.topic}"}} 1.0' in daemon.get("/metrics")[1]
    assert daemon.get("/healthz") == daemon.get("/readyz") == (200, "ok\n")
    assert daemon.get("/")[0] == 404
    assert listening(daemon) == ["127.0.0.1"]


def listening(daemon):
    return [each.laddr.ip for each in psutil.Process(daemon.process.pid).net_connections() if each.status == "LISTEN"]


def test_by_default_no_port_is_open_and_a_json_log_is_all_json(single):
    single.send([*single.readings(30), (0, None, b"{")])
    daemon = single.start(http_port=None, log_format="json", is_cold=True)
    single.wait_until_committed(daemon)
    assert listening(daemon) == []
    daemon.stop()
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "logger", "message")}
    assert {line["level"] for line in lines} == {"info", "warning"}
    assert daemon.output == []


def test_alerts_that_stdout_cannot_take_are_not_committed(single):
    single.feed(300)
    daemon = single.start(alert_topic=None, is_piped=True, is_cold=True)
    daemon.pipe.close()
    assert daemon.exit_status() == 1
    assert "Cannot write alerts to stdout" in daemon.log
    assert by_id(single.run(alert_topic=None).output) == single.reference()


def test_refused_keys_and_late_records_are_counted_and_the_first_fail_readiness(single):
    single.model |= {"max_keys": 2, "window": "10s"}
    single.feed(200, hosts=[0, 1])
    daemon = single.start()
    single.wait_until_committed(daemon)
    daemon.wait_until_ready()
    single.send([(0, None, single.sent[0][0]), *single.readings(5, hosts=[2])])
    wait_until(lambda: daemon.metric("refused_records_total") == 5, daemon)
    wait_until(lambda: "max_keys" in daemon.get("/readyz")[1], daemon)
    wait_until(lambda: daemon.metric("late_records_total") == 1 or single.feed(1, hosts=[0, 1]), daemon)
