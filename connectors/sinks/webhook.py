"""Incident lines as JSON posts, in order and at least once."""

import html
from collections import Counter, deque
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote

import orjson

from stream_ocsvm.monitoring import Event, explanation

from ..formats.json_lines import encode_event
from ..text.dates import moment
from ..text.messages import printable
from ..text.wording import LONGEST_KEY, ending
from .delivery import Next, Request

MOST_LINES, MOST_BYTES = 10_000, 16 << 20
LONGEST_QUOTE = 1500  # some chats take no more than 2,000 characters
ERRORS_UNTIL_PASSED, ERRORS_UNTIL_DROPPED = 4, 12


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
        parts.append(f"for {_quoted(line['key'][:LONGEST_KEY])}")
    if "hostname" in line:
        parts.append(f"on {_quoted(line['hostname'])}")
    if when := moment(line[{"opened": "started", "updated": "time", "closed": "ended"}[event]]):
        parts.append(f"at {_quoted(when)}")
    outcome = f"{ending(line)}. " if event == "closed" else ""
    return f"{' '.join(parts)}: {outcome}{_quoted(explanation(line))}"


def post_of(line: Event, labels: dict[str, str]) -> Post:
    return Post(line["id"], encode_event(line | {"labels": line["labels"] | labels, "text": chat_message(line)}))


class WebhookQueue:
    """An error may mean that the receiver is down, or that it chokes on the first post.

    So once that has failed several times, a later one is tried straight after it. Only a post that others have passed
    in this way is ever given up.
    """

    def __init__(self, posts: Iterable[Post], is_chat: bool) -> None:
        self.posts, self._is_chat = deque(posts), is_chat
        self._size = sum(len(post.body) for post in self.posts)
        self._errors: Counter[str] = Counter()
        self._passed: set[str] = set()
        self._is_passing, self._passer = False, 1  # the index of the later post

    def __len__(self) -> int:
        return len(self.posts)

    def put(self, post: Post) -> int:
        """Return how many of the oldest posts had to go to make room."""
        self.posts.append(post)
        self._size += len(post.body)
        length = len(self.posts)
        while len(self.posts) > MOST_LINES or self._size > MOST_BYTES:
            self._remove(0)
        return length - len(self.posts)

    def clear(self) -> None:
        while self.posts:
            self._remove(0)

    def _remove(self, index: int) -> None:
        post = self.posts[index]
        del self.posts[index], self._errors[post.id]
        self._size -= len(post.body)
        self._passed.discard(post.id)
        if index == 0:
            self._is_passing, self._passer = False, 1

    def next_request(self) -> Request | None:
        if not self.posts:
            return None
        self._is_passing &= self._passer < len(self.posts)
        post = self.posts[self._passer if self._is_passing else 0]
        body = orjson.dumps({"text": orjson.loads(post.body)["text"]}) if self._is_chat else post.body
        return Request(body, {"Idempotency-Key": quote(post.id, safe=":", errors="backslashreplace")}, [post])

    def settle(self, request: Request) -> None:
        if request.pages[0] in self.posts:  # or else it was pushed out on its way
            index = self.posts.index(request.pages[0])
            self._passed.update(post.id for post in islice(self.posts, index))
            self._remove(index)

    def note_error(self, request: Request) -> Next:
        (post,) = request.pages
        if self._is_passing or post not in self.posts:
            self._is_passing, self._passer = False, self._passer + self._is_passing
            return Next.WAIT
        self._errors[post.id] += 1
        if post.id in self._passed and self._errors[post.id] >= ERRORS_UNTIL_DROPPED:
            return Next.GIVE_UP
        if self._passer >= len(self.posts):
            self._passer = 1
        self._is_passing = self._errors[post.id] >= ERRORS_UNTIL_PASSED and len(self.posts) > 1
        return Next.TRY_ANOTHER if self._is_passing else Next.WAIT

    def wind_up(self) -> None:
        pass
