"""Exporters on loopback: one that follows a script, and the real programs."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.connectors.commands import wait_until


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        replies, requests = self.server.replies, self.server.requests
        requests.append(self)
        reply = replies[min(len(requests), len(replies)) - 1]
        with suppress(OSError):  # the client may give up
            if callable(reply):
                reply(self)
            elif isinstance(reply, int):
                self.answer(b"", reply)
            else:
                self.answer(reply.encode())

    do_POST = do_GET

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *parts):
        pass


@contextmanager
def scripted(*replies, tls=None):
    """A reply is a page, a status, or a function of the request. The last one repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.requests, server.is_over = replies, [], threading.Event()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/metrics"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_over.set()
            server.shutdown()


def get(url, **query):
    return urllib3.request("GET", url, fields=query, retries=False).data.decode()


@contextmanager
def running(*command):
    """Start a program of the Prometheus family, and yield its address once it serves metrics."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    process = subprocess.Popen([*map(str, command), f"--web.listen-address={address}"], stderr=subprocess.DEVNULL)

    def is_serving():
        assert process.poll() is None
        with suppress(urllib3.exceptions.HTTPError):
            return "# TYPE" in get(f"http://{address}/metrics")

    try:
        wait_until(is_serving)
        yield address
    finally:
        process.kill()
        process.wait()


def node_exporter(program):
    collectors = (f"--collector.{name}" for name in ("disable-defaults", "cpu", "loadavg", "meminfo", "stat", "vmstat"))
    return running(program("prometheus-node-exporter"), *collectors)


@contextmanager
def prometheus(program, folder, target):
    """Yield the URL of a Prometheus that scrapes the target ten times a second, once it has a second's history."""
    config = folder / "prometheus.yml"
    config.write_text(
        f"scrape_configs: [{{job_name: node, scrape_interval: 100ms, static_configs: [targets: ['{target}']]}}]"
    )
    with running(program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}") as address:
        wait_until(lambda: '"value"' in get(f"http://{address}/api/v1/query", query="count_over_time(up[1m]) > 15"))
        yield f"http://{address}"


@contextmanager
def prometheus_with_history(program, folder, openmetrics, settings="{}"):
    """Yield the address of a Prometheus that holds these samples. By default it scrapes nothing."""
    config, history, database = folder / "prometheus.yml", folder / "history.om", folder / "tsdb"
    config.write_text(settings)
    history.write_text(f"{openmetrics}# EOF\n")
    # It reads the whole file again for each block, and by default a block is two hours.
    backfill = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=1000h", "openmetrics"]
    subprocess.run([*backfill, history, database], check=True, capture_output=True)
    storage = f"--storage.tsdb.path={database}", "--storage.tsdb.retention.time=1y"
    with running(program("prometheus"), f"--config.file={config}", *storage) as address:
        wait_until(lambda: "success" in get(f"http://{address}/api/v1/query", query="1"))
        yield address
