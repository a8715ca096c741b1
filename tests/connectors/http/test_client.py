"""The client keeps its limits, and its secrets."""

import base64
import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import SecretStr
from stream_ocsvm_connectors.http.backoff import Backoff
from stream_ocsvm_connectors.http.client import Client, NoReply, ReplyTooLarge, Token

from tests.connectors.receivers import Hook, free_port


@contextmanager
def answering(body=b"", status=200, **headers):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self)
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_path_and_a_query_are_added_to_the_address_and_its_name_holds_no_secret():
    with answering(b"fine") as server:
        client = Client(server.url.replace("//", "//mé:p%40ss@") + "/prefix/?key=hunter2")
        assert client.get("api/v1", {"q": "a b"}).body == b"fine"
    assert server.asked[0].path == "/prefix/api/v1?key=hunter2&q=a+b"
    assert server.asked[0].headers["Authorization"] == f"Basic {base64.b64encode('mé:p@ss'.encode()).decode()}"
    assert client.name == f"{server.url}/prefix/"


def test_the_limit_counts_unpacked_bytes():
    with answering(gzip.compress(bytes(3 << 20)), Content_Encoding="gzip") as server:
        assert Client(server.url).get().body == bytes(3 << 20)
        with pytest.raises(ReplyTooLarge, match="1 MiB"):
            Client(server.url, largest_reply=1 << 20).get()


def test_a_reply_that_is_cut_short_is_no_reply():
    with answering(b"half", Content_Length=8) as server, pytest.raises(NoReply, match="cut short"):
        Client(server.url).get()


def test_the_time_limit_covers_a_reply_that_trickles():
    with Hook() as hook:
        hook.is_awake.clear()
        call = Client(hook.url, timeout=0.3).start("POST", body=b"{}")
        assert call.is_over(60)
        with pytest.raises(NoReply, match=r"within 0\.3 s"):
            call.result()


def test_neither_a_token_nor_a_header_follows_a_redirect_to_another_server():
    options = {"token": Token("token", SecretStr("hunter2")), "headers": {"X-Scope-OrgID": "tenant"}}
    with answering(b"moved") as other, answering(status=307, Location=other.url) as first:
        assert Client(first.url, **options).get().status == 307
        assert Client(first.url, redirects=1, **options).get().body == b"moved"
    for name, value in (("Authorization", "Bearer hunter2"), ("X-Scope-OrgID", "tenant")):
        assert (first.asked[0].headers[name], other.asked[0].headers[name]) == (value, None)


def test_a_failure_repeats_nothing_of_the_address():
    with pytest.raises(NoReply, match=r"^it does not accept connections \(connection refused\)$"):
        Client(f"http://me:hunter2@127.0.0.1:{free_port()}/hunter2?hunter2", redirects=3).get()


def test_waits_double_up_to_a_limit_and_start_again():
    backoff = Backoff()
    for longest in (0.5, 1, 2, 4, 8, 16, 30, 30):
        assert 0.8 * longest <= backoff.next_wait() <= longest
    backoff.reset()
    assert backoff.next_wait() <= 0.5
