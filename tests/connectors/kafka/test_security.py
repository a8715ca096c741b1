"""TLS, each way to log in, and the ACLs that the manual lists."""

import base64
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from .brokers import PLAIN_PASSWORD, PLAIN_USER
from .gateway import first_connection_only
from .pipeline import IMPATIENT, by_id

MANUAL = Path(__file__).parents[3] / "docs" / "kafka-security.md"
PASSWORD = "battery staple"


def documented_acls(pipeline):
    """By the first word of each row of the manual's table, its resources and the operations that it allows."""
    resources = {
        "Input": [(ResourceType.TOPIC, pipeline.topic)],
        "Group": [(ResourceType.GROUP, pipeline.group)],
        "Alert": [(ResourceType.TOPIC, pipeline.alert_topic), (ResourceType.TOPIC, pipeline.dead_letter_topic)],
        "State": [(ResourceType.TOPIC, pipeline.state_topic)],
        "Control": [(ResourceType.TOPIC, pipeline.control_topic)],
        "Transactional": [(ResourceType.TRANSACTIONAL_ID, f"{pipeline.group}:", ACLResourcePatternType.PREFIXED)],
    }
    rows = dict(re.findall(r"^\| (\w+)[^|]*\| (.*) \|$", MANUAL.read_text().partition("## ACLs")[2], re.M))
    names = {"Read": "READ", "Write": "WRITE", "Create": "CREATE", "DescribeConfigs": "DESCRIBE_CONFIGS"}
    return {row: (found, [names[word] for word in names if word in rows[row]]) for row, found in resources.items()}


def grant(pipeline, user, acls=None):
    wanted = [
        ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, ResourcePattern(*resource))
        for resources, operations in (acls or documented_acls(pipeline)).values()
        for resource in resources
        for operation in operations
    ]
    assert not pipeline.admin.create_acls(wanted)["failed"]


@pytest.fixture
def authority(listeners):
    pem = Path(listeners.authority).read_bytes()
    return trustme.CA.from_pem(pem, pem)


@pytest.fixture
def over_sasl(listeners, authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return {
        "bootstrap_servers": listeners.sasl,
        "security_protocol": "SASL_SSL",
        "ssl_cafile": str(tmp_path / "ca.pem"),
    }


@pytest.fixture
def scram(over_sasl, single):
    """The settings of a user named after the group, who may do nothing yet."""
    single.admin.alter_user_scram_credentials([UserScramCredentialUpsertion(single.group, "SCRAM-SHA-512", PASSWORD)])
    return over_sasl | {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": single.group, "sasl_password": PASSWORD}


def assert_alerts_flow(pipeline, secret="", **options):
    pipeline.feed(300)
    log = pipeline.run(log_level="debug", **options).log
    assert by_id(pipeline.alerts()) == pipeline.reference()
    assert not secret or secret not in log
    return log


def test_the_documented_acls_suffice_for_exactly_once_and_control_over_scram(scram, single):
    grant(single, single.group)
    single.delivery = "exactly-once"
    assert single.start("--check", **scram).exit_status() == 0
    assert "Authenticated" in assert_alerts_flow(single, PASSWORD, **scram)
    assert single.control("reset", "web-0", **scram).exit_status() == 0


@pytest.mark.parametrize("allowed", [[], ["DESCRIBE"], ["READ"]])
def test_acls_that_leave_out_the_control_topic_turn_only_control_off(scram, single, allowed):
    acls = documented_acls(single)
    grant(single, single.group, acls | {"Control": (acls["Control"][0], allowed)})
    single.create_topic(single.control_topic)
    single.feed(300)
    daemon = single.start(**scram)
    single.wait_until_committed(daemon)
    assert single.control("reset", "web-0", **scram).exit_status() == 1
    single.control("reset", "no such key")  # from a user who may
    daemon.wait_for_log("`stream-ocsvm control` is off")
    single.feed(300)
    single.wait_until_committed(daemon)
    assert daemon.metric("outages_total") == 0
    assert by_id(single.alerts()) == single.reference()


def test_a_missing_acl_is_named_as_such(scram, single):
    acls = documented_acls(single)
    grant(single, single.group, acls | {"Alert": (acls["Alert"][0], ["DESCRIBE"])})
    single.feed(300)
    assert single.start(**scram).last_words().startswith("The broker denied access")


def test_without_leave_to_create_the_state_topic_the_command_for_it_is_given(scram, single):
    acls = documented_acls(single)
    grant(single, single.group, acls | {"State": (acls["State"][0], ["READ", "WRITE"])})
    shape = (
        f"--create --topic {single.state_topic} --partitions 1 --replication-factor 1 --config cleanup.policy=compact"
    )
    assert f"--command-config client.properties {shape}" in single.start(**scram).last_words()


def test_plain_with_a_password_from_the_environment(over_sasl, single):
    grant(single, PLAIN_USER)
    variables = {"STREAM_OCSVM_KAFKA__SASL_PASSWORD": PLAIN_PASSWORD}
    login = {"sasl_mechanism": "PLAIN", "sasl_username": PLAIN_USER, "variables": variables}
    assert_alerts_flow(single, PLAIN_PASSWORD, **over_sasl, **login)


def test_a_client_certificate(listeners, authority, over_sasl, single, tmp_path):
    issued = authority.issue_cert("daemon.invalid", organization_unit_name=single.group)
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    grant(single, single.group)
    tls = {"bootstrap_servers": listeners.tls, "security_protocol": "SSL", "ssl_certfile": str(tmp_path / "client.pem")}
    assert_alerts_flow(single, **over_sasl | tls)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sasl_password": "wrong pony"}, "The broker rejected the credentials"),
        ({"sasl_mechanism": "PLAIN", "sasl_password": "wrong pony"}, "The broker rejected the credentials"),
        ({"sasl_mechanism": "SCRAM-SHA-256"}, "The broker does not offer this mechanism"),
        ({"ssl_cafile": None}, "certificate verify failed"),
    ],
)
def test_a_login_that_fails_says_why_though_a_later_attempt_times_out(scram, single, change, message):
    with first_connection_only(scram["bootstrap_servers"]) as address:
        error = single.start(**scram | change | {"bootstrap_servers": address}, consumer=IMPATIENT).last_words()
    assert message in error
    assert "pony" not in error


def unsigned_token(user):
    claims = {"sub": user, "iat": int(time.time()) - 1, "exp": int(time.time()) + 3600}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join([*parts, b""]).decode()


@pytest.fixture
def identity_provider(single):
    """Gives a token for the group's name to the client `daemon`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.forms.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"daemon:battery+staple").decode()
            answer = {"access_token": server.token, "expires_in": 3600} if is_known else {"error": "invalid_client"}
            self.send_response(200 if is_known else 401)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.forms, server.token = [], unsigned_token(single.group)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_oauthbearer_with_client_credentials(over_sasl, identity_provider, single):
    grant(single, single.group)
    url = f"http://127.0.0.1:{identity_provider.server_port}/token"
    login = over_sasl | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_url": url, "sasl_username": "daemon"}
    assert_alerts_flow(single, identity_provider.token, **login, sasl_password=PASSWORD, sasl_scope="kafka")
    assert identity_provider.forms == ["grant_type=client_credentials&scope=kafka"]  # one token serves every client
    assert "answered 401, without a token" in single.start(**login, sasl_password="wrong").last_words()


def test_oauthbearer_with_a_token_in_a_file(over_sasl, single, tmp_path):
    grant(single, single.group)
    token, file = unsigned_token(single.group), tmp_path / "token"
    login = over_sasl | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_file": str(file)}
    file.write_text(token + "\n")
    assert_alerts_flow(single, token, **login, sasl_extensions={"logicalCluster": "lkc-1"})
    file.write_text("not.a.token")
    assert "rejected the credentials" in single.start(**login, consumer=IMPATIENT).last_words()


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Variables with made-up keys. No file, container agent or metadata service is asked for others."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    nowhere = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), str(tmp_path / "none"))
    keys = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up-too"}
    return nowhere | keys | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "eu-west-1"}


def test_aws_msk_iam_gets_as_far_as_a_broker_that_lacks_it(over_sasl, aws, single):
    login = over_sasl | {"sasl_mechanism": "AWS_MSK_IAM", "consumer": IMPATIENT}
    assert "does not offer this mechanism" in single.start(**login, variables=aws).last_words()
    del aws["AWS_DEFAULT_REGION"]
    assert "Set AWS_DEFAULT_REGION" in single.start(**login, variables=aws).last_words(status=2)
