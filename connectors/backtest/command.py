"""The backtest command: incidents and figures on stdout, and a page if one is asked for."""

import logging
import os
from pathlib import Path

from stream_ocsvm import SettingsError, StreamOcsvmError

from ..formats.source import Source
from ..pipeline.settings import Settings
from ..sinks.output import Output
from ..text.wording import counted, recap
from . import summary
from .replay import Replay, replay

log = logging.getLogger(__name__)

_LABEL_NAMES = ("label", "anomaly", "is_anomaly", "outlier")


def _check_destination(report: Path, source: Source, *inputs: Path | None) -> None:
    """A long replay should not end in an error that could have come first."""
    read = [source.status, *(path.stat() for path in inputs if path and path.exists())]
    if report.is_file() and any(os.path.samestat(report.stat(), status) for status in read):
        raise SettingsError(f"The report would overwrite {report}, which this run reads. Choose another name.")
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        raise SettingsError(f"Cannot write the report to {report}. Name a file in a folder you can write to.")


def _write_report(result: Replay, report: Path) -> None:
    from .report import page

    try:
        report.write_text(page(result), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise StreamOcsvmError(f"Cannot write {report}: {error.strerror}. Make room, or choose another path.") from None
    log.info("The report is in %s.", report)


def run(source: Source, settings: Settings, label: str | None, report: Path | None) -> None:
    if report:
        _check_destination(report, source, settings.model, settings.config)
    # A configuration shared with watch may name a state, which a replay must neither start from nor change.
    result = replay(source, settings.model_copy(update={"state": None}), label, is_for_report=report is not None)
    result.feed.summarise()
    if result.labels and result.labels.blank:
        log.info("%s without a label counted as normal.", counted(result.labels.blank, "record"))
    for field in result.feed.monitor.fields:
        if field.casefold() in _LABEL_NAMES:
            log.warning("The model saw the field %r. If that is a label, name it with --label or --ignore.", field)

    output = Output(settings.style)
    if output.is_text:
        output.lines(map(recap, result.incidents))
        figures = summary.counts(result) + (summary.graded(result.grades) if result.grades else [])
        output.lines(f"{name:<24}{value}" for name, value in figures)
    else:
        output.events([*result.incidents, summary.as_event(result)])
    if report:
        _write_report(result, report)
