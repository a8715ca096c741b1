"""Incident lines as JSON posts, in order and at least once."""

import html
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event
from ..text.dates import moment
from ..text.messages import printable
from ..text.wording import ending, reasons
from .delivery import Request

MOST_LINES, MOST_BYTES = 10_000, 16 << 20
LONGEST_QUOTE = 500


class Post(NamedTuple):
    id: str
    body: bytes


def _quoted(text: str) -> str:
    """Markdown leaves a code span alone. Slack looks for <!channel> even there, and some chats for @all."""
    inert = printable(text)[:LONGEST_QUOTE].replace("`", "'").replace("@", "@\N{ZERO WIDTH SPACE}")
    return f"`{html.escape(inert, quote=False)}`"


def chat_message(line: Event) -> str:
    """In it, the records' own text cannot become a mention, a link or markup."""
    event = line["type"].removeprefix("incident_")
    parts = [f"Incident {event} ({line['severity']})"]
    if line["key"] is not None:
        parts.append(f"for {_quoted(line['key'])}")
    if when := moment(line[{"opened": "started", "updated": "time", "closed": "ended"}[event]]):
        parts.append(f"at {_quoted(when)}")
    outcome = f"{ending(line)}. " if event == "closed" else ""
    return f"{' '.join(parts)}: {outcome}{_quoted('; '.join(reasons(line)))}"


def post_of(line: Event, labels: dict[str, str]) -> Post:
    return Post(line["id"], encode_event(line | {"labels": line["labels"] | labels, "text": chat_message(line)}))


class WebhookQueue:
    def __init__(self, posts: Iterable[Post] = ()) -> None:
        self.posts = deque(posts)
        self._size = sum(len(post.body) for post in self.posts)

    def __len__(self) -> int:
        return len(self.posts)

    def put(self, post: Post) -> int:
        """Return how many of the oldest posts had to go to make room."""
        self.posts.append(post)
        self._size += len(post.body)
        length = len(self.posts)
        while len(self.posts) > MOST_LINES or self._size > MOST_BYTES:
            self._pop()
        return length - len(self.posts)

    def clear(self) -> None:
        self.posts, self._size = deque(), 0

    def _pop(self) -> None:
        self._size -= len(self.posts.popleft().body)

    def next_request(self) -> Request | None:
        if not self.posts:
            return None
        post = self.posts[0]
        return Request(post.body, {"Idempotency-Key": quote(post.id, safe=":", errors="backslashreplace")}, [post])

    def settle(self, request: Request) -> None:
        if self.posts and self.posts[0] is request.pages[0]:  # or else it was pushed out on its way
            self._pop()
