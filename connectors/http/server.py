"""The read-only HTTP server."""

import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from prometheus_client import Gauge, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from stream_ocsvm import StreamOcsvmError

from .metrics import PREFIX, Health, Metrics

log = logging.getLogger(__name__)

_TEXT = ("Content-Type", "text/plain; charset=utf-8")
_JSON = ("Content-Type", "application/json")
_PROMETHEUS = ("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
_NO_SNIFFING = ("X-Content-Type-Options", "nosniff")  # keys are users' text, which no browser should take for a page


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        pass


def _routes(health: Health, metrics: Metrics) -> WSGIApplication:
    ready = Gauge(f"{PREFIX}ready", "1 while /readyz is ok.", registry=metrics.registry)
    ready.set_function(lambda: not health.against_readiness())
    exposition = make_wsgi_app(metrics.registry)
    probes = {"/healthz": health.against_liveness, "/readyz": health.against_readiness}
    pages: dict[str, tuple[tuple[str, str], Callable[[], bytes]]] = {
        "/incidents": (_JSON, lambda: msgspec.json.encode(metrics.incidents()) + b"\n"),
        "/series": (_PROMETHEUS, metrics.series.text),
    }

    def routes(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return exposition(request, respond)
        if path in pages:
            if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
                respond("405 Method Not Allowed", [_TEXT, ("Allow", "GET, HEAD")])
                return [b"This is read-only. See stream-ocsvm control.\n"]
            kind, body = pages[path]
            respond("200 OK", [kind, _NO_SNIFFING])
            return [body()]
        if path not in probes:
            status, lines = "404 Not Found", ["Try /metrics, /series, /healthz, /readyz or /incidents"]
        elif lines := probes[path]():
            status = "503 Service Unavailable"
        else:
            status, lines = "200 OK", ["ok"]
        respond(status, [_TEXT, _NO_SNIFFING])
        return [f"{line}\n".encode() for line in lines]

    return routes


@contextmanager
def serving(host: str, port: int, health: Health, metrics: Metrics, settings: str) -> Iterator[None]:
    """`settings` names, for an error, what gave the host and the port."""

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            log.debug("An HTTP request failed.", exc_info=True)

    try:
        server = make_server(host, port, _routes(health, metrics), Server, _QuietHandler)
    except OSError as error:
        raise StreamOcsvmError(f"Cannot serve metrics on {host}:{port}: {error.strerror}. Change {settings}.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="http", daemon=True).start()
        log.info("Serving /metrics, /series, /incidents, /healthz and /readyz on %s:%d.", host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
