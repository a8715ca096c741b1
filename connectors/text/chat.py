"""An incident line as a chat message, in which the records' own text cannot become a mention, a link or markup."""

import html

from stream_ocsvm.monitoring import Event

from .dates import moment
from .messages import printable
from .wording import ending, reasons

LONGEST_QUOTE = 500


def _quoted(text: str) -> str:
    """Markdown leaves a code span alone. Slack looks for <!channel> even there, and some chats for @all."""
    inert = printable(text)[:LONGEST_QUOTE].replace("`", "'").replace("@", "@\N{ZERO WIDTH SPACE}")
    return f"`{html.escape(inert, quote=False)}`"


def chat_message(line: Event) -> str:
    event = line["type"].removeprefix("incident_")
    parts = [f"Incident {event} ({line['severity']})"]
    if line["key"] is not None:
        parts.append(f"for {_quoted(line['key'])}")
    if when := moment(line[{"opened": "started", "updated": "time", "closed": "ended"}[event]]):
        parts.append(f"at {_quoted(when)}")
    outcome = f"{ending(line)}. " if event == "closed" else ""
    return f"{' '.join(parts)}: {outcome}{_quoted('; '.join(reasons(line)))}"
