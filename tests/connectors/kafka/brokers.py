"""The servers that the tests run against, each on a loopback port of its own."""

import ctypes
import random
import signal
import socket
import subprocess
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path


def _free_port():
    """Below the ephemeral range, so that no outgoing connection takes it while a broker restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Broker:
    """A noida-db process."""

    def __init__(self, folder: Path):
        self._folder, self.port = folder, _free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self):
        # The console script is only a wrapper, and signals must reach the server itself.
        binary = Path(str(resources.files("noida_db") / "noida-db"))
        if not binary.stat().st_mode & 0o100:
            binary.chmod(0o755)
        options = ["--only", "kafka", "--host", "127.0.0.1", "--kafka-port", str(self.port), "--data-dir", self._folder]
        self._process = subprocess.Popen(
            [binary, "start", *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        said = ""
        while "Ctrl-C" not in said:
            line = self._process.stdout.readline()
            assert line, f"the broker did not start: {said}"
            said += line

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        """Its data stays, for `start`."""
        self.resume()
        self._process.terminate()
        self._process.wait()
        self._process.stdout.close()


class MockCluster:
    """librdkafka's mock cluster: a second, unrelated implementation of the protocol."""

    def __init__(self):
        files = metadata.files("confluent-kafka")
        (library,) = (
            each for each in files if each.name.startswith("librdkafka") and {".so", ".dylib"} & {*each.suffixes}
        )
        rd = self._rd = ctypes.CDLL(str(library.locate()))
        for function in (rd.rd_kafka_conf_new, rd.rd_kafka_new, rd.rd_kafka_mock_cluster_new):
            function.restype = ctypes.c_void_p
        rd.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        config = ctypes.c_void_p(rd.rd_kafka_conf_new())
        self._client = ctypes.c_void_p(rd.rd_kafka_new(0, config, ctypes.create_string_buffer(512), 512))
        self._cluster = ctypes.c_void_p(rd.rd_kafka_mock_cluster_new(self._client, 3))
        rd.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.address = rd.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def create_topic(self, name, partitions):
        assert self._rd.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1) == 0

    def close(self):
        self._rd.rd_kafka_mock_cluster_destroy(self._cluster)
        self._rd.rd_kafka_destroy(self._client)
