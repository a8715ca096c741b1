"""Receivers of pages on loopback: a scripted HTTP server, and the real Alertmanager."""

import json
import socket
import subprocess
import threading
from collections import deque, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.connectors.commands import PATIENCE, wait_until

Received = namedtuple("Received", "path headers body status")


def get(url):
    return urllib3.request("GET", url, retries=False, timeout=PATIENCE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


class Hook(ThreadingHTTPServer):
    """Answers with each `(status, headers)` of `script` in turn, and then with `status`. Clear `is_awake` to stall.

    A body for which `chokes_on` is true gets a 500.
    """

    def __init__(self, status=200, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.status, self.script, self.requests = status, deque(), []
        self.chokes_on = lambda body: False
        self.is_awake = threading.Event()
        self.is_awake.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def taken(self):
        return [request.body for request in self.requests if request.status < 300]

    def handle_error(self, request, client_address):
        pass  # a sender that was killed

    def __exit__(self, *exception):
        self.is_awake.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = hook.script.popleft() if hook.script else (hook.status, {})
        status = 500 if hook.chokes_on(body) else status
        hook.requests.append(Received(self.path, self.headers, body, status))
        self.send_response(status)
        self.flush_headers()
        while not hook.is_awake.wait(0.05):  # often enough that no single read times out
            self.wfile.write(b"X")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Alertmanager:
    """With clustering off. It tells `hook` of each alert on its own: at once, or after its own default `timings`."""

    AT_ONCE = (("group_wait", "0s"), ("group_interval", "100ms"))

    def __init__(self, program, folder, hook, timings=AT_ONCE):
        self._hook, address = hook, f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        route = {"receiver": "hook", "group_by": ["..."], **dict(timings)}
        receiver = {"name": "hook", "webhook_configs": [{"url": hook.url, "send_resolved": True}]}
        (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        self._command = [
            program,
            f"--config.file={folder / 'alertmanager.yml'}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_until(self._is_ready)

    def _is_ready(self):
        assert self._process.poll() is None
        try:
            return get(f"{self.url}/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def kill(self):
        self._process.kill()
        self._process.wait()

    def firing(self):
        return get(f"{self.url}/api/v2/alerts").json()

    def notified(self, status):
        return [alert for message in self._hook.taken for alert in message["alerts"] if alert["status"] == status]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
