"""The pages on commands and paging say what the code does."""

import re
import shlex
import subprocess
from pathlib import Path

from stream_ocsvm_connectors.cli.watch_status import WatchStatus
from stream_ocsvm_connectors.http.settings import HttpSettings
from stream_ocsvm_connectors.pipeline.settings import Settings
from stream_ocsvm_connectors.sinks.pager import Pager
from stream_ocsvm_connectors.sinks.settings import PagingSettings

from tests.connectors.samples import written

ROOT = Path(__file__).parents[2]
PAGING = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("paging", "deploy"))


def test_every_paging_setting_is_explained():
    names = [*PagingSettings.model_fields, *HttpSettings.model_fields]
    assert [name for name in names if f"--{name.replace('_', '-')}" not in PAGING and name.upper() not in PAGING] == []


def test_every_metric_is_explained():
    families = WatchStatus(Pager(PagingSettings())).metrics.registry.collect()
    names = [family.name.removeprefix("stream_ocsvm_") for family in families if family.name.startswith("stream_")]
    assert len(names) > 10
    assert [name for name in names if not re.search(f"`{name}(_total)?`", PAGING)] == []


def test_the_example_route_sends_critical_alerts_to_the_pager(folder, program):
    config = written("alertmanager.yml", re.search("```yaml\n(.*?)```", PAGING, re.DOTALL)[1])
    for severity, receiver in (("critical", "pager"), ("warning", "chat")):
        command = [program("amtool"), "config", "routes", "test", f"--config.file={config}", f"severity={severity}"]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == [receiver]


def test_the_example_settings_hold_with_every_line_switched_on(folder):
    text = (ROOT / "configs/watch.toml").read_text(encoding="utf-8")
    settings = Settings.checked(config=written("all.toml", re.sub(r'(?m)^# (?=\[|[\w."]+ = )', "", text)))
    assert (settings.labels, settings.http_port, settings.direction) == (
        {"team": "infra"},
        9464,
        {"http.latency_ms": "up"},
    )


def test_the_commands_for_a_file_and_their_answers_run_as_written(run):
    pages = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("cli", "control"))
    making, *blocks = re.findall("```sh\n(.*?)```", pages, re.DOTALL)
    subprocess.run(making, shell=True, check=True)
    shown = ""
    for line in "".join(blocks).splitlines():
        feeder, _, command = line.partition("stream-ocsvm ")
        fed = subprocess.run(feeder.rstrip("| "), shell=True, capture_output=True, check=True).stdout
        shown += run(*shlex.split(command, comments=True), *["--style", "text"] * ("fit" not in line), stdin=fed).out
    assert re.search("```text\n(.*?), expected", pages)[1] in shown
