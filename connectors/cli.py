"""The commands. Each imports its own machinery, so that --help stays quick."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, CycloptsError, Parameter

from stream_ocsvm import SettingsError, StreamOcsvmError, __version__

from . import messages
from .flags import INPUT, flags_without, settings_from

log = logging.getLogger(__name__)

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

if TYPE_CHECKING:
    KafkaFlags = Any
else:
    KafkaFlags = flags_without(*INPUT, "state", "checkpoint_every", "style")

app = App(
    name="stream-ocsvm",
    help="Find anomalies in a stream of records, with a one-class SVM that learns as it goes.",
    help_format="plaintext",
    version=__version__,
    result_action="return_int_as_exit_code_else_zero",
    suppress_keyboard_interrupt=False,
)


@app.command
def kafka(
    *,
    check: Annotated[bool, Parameter(negative=(), help="Validate the settings and the connection, then exit.")] = False,
    flags: KafkaFlags = None,
) -> int:
    """Run the daemon: records from Kafka topics in, alerts out."""
    settings = settings_from(flags)
    from .kafka import run

    return run(settings, check=check)


def main(arguments: Sequence[str] | None = None) -> int:
    with messages.shown_on_stderr():
        try:
            return app(arguments, exit_on_error=False, print_error=False)
        except (CycloptsError, SettingsError) as error:
            log.error("%s", error)
            return MISUSED
        except StreamOcsvmError as error:
            log.error("%s", error)
            return FAILED
        except KeyboardInterrupt:
            return INTERRUPTED
