"""The backtest command: incidents and figures on stdout, and a page if one is asked for."""

import logging
import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from stream_ocsvm import SettingsError, StreamOcsvmError

from ..formats.inputs import Input
from ..pipeline.settings import Settings
from ..sinks.output import Output
from ..text.wording import counted, recap
from . import summary
from .details import Details
from .ordering import OldestFirst
from .replay import Replay, replay
from .spool import spooling
from .sweeps import Sweeps, swept

log = logging.getLogger(__name__)

_LABEL_NAMES = ("label", "anomaly", "is_anomaly", "outlier")


def _check_report(report: Path, source: Input, *inputs: Path | None) -> None:
    """A long replay should not end in an error that could have come first."""
    if not all(map(find_spec, ("plotly", "jinja2"))):
        raise SettingsError("--report needs the report extra. Install it with: pip install 'stream-ocsvm[report]'")
    read = [source.status, *(path.stat() for path in inputs if path and path.exists())]
    if report.is_file() and any(os.path.samestat(report.stat(), status) for status in read if status):
        raise SettingsError(f"The report would overwrite {report}, which this run reads. Choose another name.")
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        raise SettingsError(f"Cannot write the report to {report}. Name a file in a folder you can write to.")


def _write_report(result: Replay, details: Details, sweeps: Sweeps, report: Path) -> None:
    from .report import html

    try:
        report.write_text(html(result, details, sweeps), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise StreamOcsvmError(f"Cannot write {report}: {error.strerror}. Make room, or choose another path.") from None
    log.info("The report is in %s.", report)


def _remark_on(result: Replay) -> None:
    if result.labels and result.labels.blank:
        log.info("%s without a label counted as normal.", counted(result.labels.blank, "record"))
    for field in result.feed.monitor.fields:
        if field.casefold() in _LABEL_NAMES:
            log.warning("The model saw the field %r. If that is a label, name it with --label or --ignore.", field)


def _write_results(result: Replay, sweeps: Sweeps, is_swept: bool, output: Output) -> None:
    incidents = [page.incident for page in result.pages]
    if output.is_text:
        output.lines(recap(incident | {"source": {}} if result.is_polled else incident) for incident in incidents)
        output.lines(f"{name:<24}{value}" for name, value in summary.counts(result) + summary.graded(result))
        output.lines(summary.sweep_lines(result, sweeps) if is_swept else ())
    else:
        output.events([*incidents, summary.as_event(result, sweeps)])


def run(source: Input, settings: Settings, label: str | None, report: Path | None, sweep: bool | None = None) -> None:
    if report:
        _check_report(report, source, settings.model, settings.config)
    # A configuration shared with watch may name a state, which a replay must neither start from nor change.
    settings = settings.model_copy(update={"state": None})
    is_swept = report is not None if sweep is None else sweep
    with ExitStack() as cleanup:
        kept = cleanup.enter_context(spooling("try other settings", "give --no-sweep")) if is_swept else None
        details = Details(cleanup.enter_context(spooling("draw them", "leave out --report"))) if report else None
        result = replay(OldestFirst(source), settings, label, details, kept)
        result.feed.summarise(*source.summary())
        _remark_on(result)
        sweeps = swept(result, settings, kept)
        _write_results(result, sweeps, is_swept, Output(settings.style))
        if report and details:
            _write_report(result, details, sweeps if is_swept else {}, report)
