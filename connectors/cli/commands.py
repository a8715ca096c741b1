"""The commands. Each imports its own machinery, so that --help stays quick."""

import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from cyclopts.validators import Number

from stream_ocsvm import SettingsError, StreamOcsvmError, __version__

from ..pipeline import stopping
from ..pipeline.settings import Settings
from ..text import messages
from .flags import HTTP, INPUT, PAGING, SCRAPING, flags_without, settings_from

log = logging.getLogger(__name__)

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

if TYPE_CHECKING:
    from ..formats.inputs import Input

    WatchFlags = Any
    FitFlags = Any
    BacktestFlags = Any
    KafkaFlags = Any
    ControlFlags = Any
else:
    WatchFlags = flags_without()
    _LIVE = ("state", "checkpoint_every", "emit", *SCRAPING, *PAGING, *HTTP)
    FitFlags = flags_without(*_LIVE, "model", "style")
    BacktestFlags = flags_without(*_LIVE)
    _FILES_ONLY = (*set(INPUT) - {"format", "series"}, "checkpoint_every")
    KafkaFlags = flags_without(*_FILES_ONLY, "state", "style")
    ControlFlags = flags_without(*_FILES_ONLY, *HTTP, shown=("config", "state", "style"))

app = App(
    name="stream-ocsvm",
    help="Find anomalies in a stream of records, with a one-class SVM that learns as it goes.",
    help_format="plaintext",
    version=__version__,
    result_action="return_int_as_exit_code_else_zero",
    suppress_keyboard_interrupt=False,
)

Records = Annotated[Path | None, Parameter(help="JSON Lines, CSV, metrics or a log; - is stdin.")]

_ADDRESS = re.compile(r"https?:/|[^/:]+:[^/]+@", re.IGNORECASE)  # as a path, which has lost its second slash


def _opened(file: Path | None, settings: Settings, is_live: bool) -> "AbstractContextManager[Input]":
    from ..formats.inputs import opened
    from ..prometheus import polled

    if file and _ADDRESS.match(str(file)) and not os.path.exists(file):  # it may hold a password, so it is not repeated
        raise SettingsError("That is a web address, not a file. To poll an exporter, run watch --scrape URL.")
    if not settings.is_polled:
        if file is None and not is_live:
            raise SettingsError("Name a file of history, - for stdin, or a server to query with --prometheus.")
        return opened(file, settings)
    if file is not None:
        raise SettingsError(
            f"Both a file ({file}) and {'--scrape' if settings.scrape else 'queries'} are given. Keep one."
        )
    return nullcontext(polled(settings, is_live))


def _for_history(file: Path | None, flags: Any) -> Settings:
    """A configuration that is shared with watch may name a state, targets, or queries that a file stands in for."""
    unused: dict[str, Any] = {"scrape": (), "state": None}
    if file and not (flags and (flags.prometheus or flags.query or flags.backfill)):
        unused |= {"prometheus": None, "query": {}, "backfill": None}
    return settings_from(flags).model_copy(update=unused)


def _with_something_to_freeze(settings: Settings) -> Settings:
    has_state = settings.state and settings.state.is_file() and settings.state.stat().st_size
    if settings.frozen and not (settings.model or has_state):
        raise SettingsError(
            "--frozen learns nothing, so without a model nothing could alert. "
            "Give a --model that fit has made, or a --state that has learned."
        )
    return settings


@app.command(sort_key=1)
def demo() -> None:
    """Find the anomalies in real data that ships with river."""
    from .demo import run

    run()


@app.command(sort_key=2)
def watch(file: Records = None, /, *, flags: WatchFlags = None) -> int:
    """Judge each record of stdin, a file, exporters or Prometheus as it arrives, and write the alerts to stdout."""
    settings = _with_something_to_freeze(settings_from(flags))
    with _opened(file, settings, is_live=True) as source, stopping.on_signals() as stop:
        from .watch import run

        run(source, settings, stop)
    return INTERRUPTED if stop.by == signal.SIGINT else 0


@app.command(sort_key=3)
def fit(
    file: Records = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="Where to save the model, for --model.")],
    flags: FitFlags = None,
) -> None:
    """Learn from normal history, so that a stream is judged from its first record."""
    settings = _for_history(file, flags)
    with _opened(file, settings, is_live=False) as source:
        from .fit import run

        run(source, settings, output)


@app.command(sort_key=4)
def backtest(
    file: Records = None,
    /,
    *,
    label: Annotated[
        str | None, Parameter(help="Field that marks the true anomalies; never given to the model.")
    ] = None,
    report: Annotated[Path | None, Parameter(help="HTML page to write, with charts to zoom into.")] = None,
    sweep: Annotated[
        bool | None,
        Parameter(help="Also replay with other values of --alert-rate, --confirm and --tolerance. On with --report."),
    ] = None,
    flags: BacktestFlags = None,
) -> None:
    """Replay history, and tell what would have alerted."""
    settings = _with_something_to_freeze(_for_history(file, flags))
    with _opened(file, settings, is_live=False) as source:
        from ..backtest.command import run

        run(source, settings, label, report, sweep)


@app.command(sort_key=5)
def inspect(
    model: Annotated[Path, Parameter(help="A file that fit, --state or the library has saved.")],
    key: Annotated[
        str | None, Parameter(help="Show only this key, with what is expected of each field; * stands for any text.")
    ] = None,
    /,
    *,
    style: Annotated[Literal["text", "json"], Parameter(help="Readable text, or one JSON object.")] = "text",
) -> None:
    """Show what a saved model holds."""
    from .inspection import run

    run(model, key, style)


@app.command(sort_key=6)
def control(
    action: Annotated[
        Literal["accept", "reset", "pause", "resume"],
        Parameter(
            help="accept makes the key's open or latest incident normal; reset warms the key up again; "
            "pause stops its learning and paging, and resume ends a pause early."
        ),
    ],
    key: Annotated[
        str | None,
        Parameter(help="As the output's lines give it; * stands for any text. Leave it out if there are no keys."),
    ] = None,
    /,
    *,
    length: Annotated[str | None, Parameter(name="--for", help="How long a pause lasts, such as 1h.")] = None,
    timeout: Annotated[
        float, Parameter(help="Most seconds to wait for an answer.", validator=Number(gt=0, lte=86_400))
    ] = 60,
    flags: ControlFlags = None,
) -> None:
    """Answer an incident or pause a key: tell the watch with this --state, or the Kafka daemons with this --config."""
    settings = settings_from(flags)
    is_for_kafka = bool(settings.kafka) and not (flags and flags.state)
    from .control import command_of, run

    run(command_of(action, key, length), settings, is_for_kafka, timeout)


@app.command(sort_key=7)
def kafka(
    *,
    check: Annotated[bool, Parameter(negative=(), help="Validate the settings and the connection, then exit.")] = False,
    flags: KafkaFlags = None,
) -> int:
    """Run the daemon: records from Kafka topics in, alerts out."""
    settings = settings_from(flags)
    from ..kafka import run

    return run(settings, check=check)


@app.command(name="compile", sort_key=8)
def compile_() -> None:
    """Compile the engine ahead of its first use, as when building an image."""
    from stream_ocsvm import compile_engine

    compile_engine()
    log.info("The engine is compiled.")


def launch() -> int:
    """The program's entry point: `main`, in a process of its own."""
    # Records hold no cycles, yet by default each batch of them sets off several collections.
    gc.set_threshold(100_000)
    code = main(sys.argv[1:])
    gc.freeze()  # or else the interpreter searches all of Numba for cycles on its way out
    return code


def _without_urls(complaint: object) -> str:
    """One that ended up in the wrong place is a secret all the same."""
    return re.sub(r"\b(https?://)[^\s'\"]+", r"\1…", str(complaint))


def main(arguments: Sequence[str]) -> int:
    # cyclopts takes a lone "-" for an option. As a path, "./-" is the same.
    words = ["./-" if word == "-" else word for word in arguments]
    with messages.shown_on_stderr():
        try:
            return app(words, exit_on_error=False, print_error=False)
        except UnusedCliTokensError as error:
            unused = _without_urls(error.unused_tokens)
            log.error("Did not expect %s. Give one file, and commas without spaces in a list.", unused)
            return MISUSED
        except (CycloptsError, SettingsError) as error:
            log.error("%s", _without_urls(error) if isinstance(error, CycloptsError) else error)
            return MISUSED
        except StreamOcsvmError as error:
            log.error("%s", error)
            return FAILED
        except KeyboardInterrupt:
            return INTERRUPTED
