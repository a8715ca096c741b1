"""Incident lines as JSON posts, in order and at least once."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event
from ..text.chat import chat_message
from .delivery import Request

MOST_LINES, MOST_BYTES = 10_000, 16 << 20


class Post(NamedTuple):
    id: str
    body: bytes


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
