"""The servers that the tests run against: Apache Kafka, or a stand-in where there is no Java. All are on loopback."""

import base64
import random
import re
import socket
import subprocess
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient, errors

from ... import maven
from .waiting import wait_until

KAFKA_VERSION = "4.4.0"
ARTIFACTS = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
TOOLS = f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}"
SPARING_THE_CPU = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
PLAIN_USER, PLAIN_PASSWORD = "plain", "correct horse"

_SECURITY = "org.apache.kafka.common.security"
_SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    # A client of the plaintext listener may do anything. One that logs in needs ACLs.
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "ssl.keystore.type": "PEM",
    "ssl.truststore.type": "PEM",
    "ssl.client.auth": "required",
    "ssl.principal.mapping.rules": "RULE:.*OU=([a-z0-9-]+).*/$1/,DEFAULT",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
    "listener.name.sasl_ssl.plain.sasl.jaas.config": (
        f'{_SECURITY}.plain.PlainLoginModule required user_{PLAIN_USER}="{PLAIN_PASSWORD}";'
    ),
    "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
    "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
        f'{_SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
    ),
    # What takes minutes or days in production happens within a test.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 1000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.index.size.max.bytes": 1 << 20,
}


def why_no_kafka():
    """None if Apache Kafka can run here."""
    if not maven.is_installed():
        return "Java and Maven are not installed"
    version = re.search(r"\d+", subprocess.run(["java", "--version"], capture_output=True, text=True).stdout)
    if not version or int(version[0]) < 17:
        return "Java is older than 17"
    try:
        java()
    except RuntimeError:
        return "Maven could not fetch it"
    return None


def java(*arguments):
    """The command that runs one of Kafka's classes."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    classes = f"{maven.jars(*ARTIFACTS)}/*:{maven.jars(TOOLS, alone=True)}/*"
    return ["java", *SPARING_THE_CPU, "-Xmx1g", quiet, "-cp", classes, *map(str, arguments)]


def _free_address():
    """Below the ephemeral range, so that no outgoing connection takes it while a broker restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"


@dataclass(frozen=True)
class Listeners:
    """How to reach a cluster. `authority` is a PEM file with the key and certificate that TLS trusts."""

    plaintext: str
    tls: str
    sasl: str
    authority: str


class Node:
    """One process of Apache Kafka, both broker and controller."""

    def __init__(self, folder: Path):
        folder.mkdir(parents=True)
        self.addresses = {name: _free_address() for name in ("CONTROLLER", "PLAINTEXT", "SSL", "SASL_SSL")}
        self._folder, self._process = folder, None

    def format(self, cluster_id, settings):
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        settings = settings | {"listeners": listeners, "advertised.listeners": listeners, "log.dirs": "data"}
        (self._folder / "server.properties").write_text("".join(f"{n}={value}\n" for n, value in settings.items()))
        command = java("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", "server.properties")
        tool = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        assert tool.returncode == 0, tool.stdout + tool.stderr

    def start(self):
        with (self._folder / "log").open("ab") as log:
            command = java("kafka.Kafka", "server.properties")
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)

    def wait_until_up(self):
        def answers():
            assert self._process.poll() is None, (self._folder / "log").read_text()
            options = {"bootstrap_servers": self.addresses["PLAINTEXT"], "bootstrap_timeout_ms": 2000}
            with suppress(OSError, errors.KafkaError):
                socket.create_connection(self.addresses["PLAINTEXT"].split(":")).close()
                with closing(KafkaAdminClient(**options)):
                    return True

        wait_until(answers, pause=0.2)

    def kill(self):
        """Its data stays, for `start`."""
        if self._process:
            self._process.kill()
            self._process.wait()


class Cluster:
    """Apache Kafka in KRaft mode."""

    def __init__(self, folder: Path, size=1, transactional_id_seconds=3600):
        self.nodes = [Node(folder / f"node-{number}") for number in range(size)]
        self.address = ",".join(node.addresses["PLAINTEXT"] for node in self.nodes)
        first = self.nodes[0].addresses
        self.listeners = Listeners(self.address, first["SSL"], first["SASL_SSL"], str(folder / "authority.pem"))
        voters = ",".join(f"{number}@{node.addresses['CONTROLLER']}" for number, node in enumerate(self.nodes))
        settings = _SETTINGS | self._certificates(folder) | {"controller.quorum.voters": voters}
        settings |= {f"{topic}.replication.factor": size for topic in ("offsets.topic", "transaction.state.log")}
        settings |= dict.fromkeys(("min.insync.replicas", "transaction.state.log.min.isr"), min(2, size))
        settings["transactional.id.expiration.ms"] = 1000 * transactional_id_seconds
        cluster_id = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]  # never a leading hyphen
        try:
            for number, node in enumerate(self.nodes):
                node.format(cluster_id, settings | {"node.id": number})
            self._start()
        except BaseException:
            self.close()
            raise

    def _certificates(self, folder):
        authority = trustme.CA()
        Path(self.listeners.authority).write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
        authority.cert_pem.write_to_path(folder / "trusted.pem")
        issued = authority.issue_cert("127.0.0.1")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / "broker.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
        return {"ssl.keystore.location": folder / "broker.pem", "ssl.truststore.location": folder / "trusted.pem"}

    def restart(self):
        """After a `kill -9` of every node."""
        self.close()
        self._start()

    def _start(self):
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            node.wait_until_up()

    def close(self):
        for node in self.nodes:
            node.kill()


class StandIn:
    """A noida-db process. It speaks Kafka's protocol, but does not compact, evict, replicate or authenticate."""

    def __init__(self, folder: Path):
        self.address = _free_address()
        # The console script is only a wrapper, and signals must reach the server itself.
        binary = Path(str(resources.files("noida_db") / "noida-db"))
        if not binary.stat().st_mode & 0o100:
            binary.chmod(0o755)
        host, port = self.address.split(":")
        options = ["--only", "kafka", "--host", host, "--kafka-port", port, "--data-dir", folder]
        self._process = subprocess.Popen(
            [binary, "start", *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        said = ""
        while "Ctrl-C" not in said:
            line = self._process.stdout.readline()
            assert line, f"the stand-in did not start: {said}"
            said += line

    def close(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
