"""Sorts the client's errors into three kinds: stop, give a partition up, or back off and reconnect."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from stream_ocsvm import StreamOcsvmError

from .credentials import TokenRefused


class DaemonError(StreamOcsvmError):
    """The daemon cannot go on until someone changes something."""


class Superseded(Exception):
    """Another member has committed for a partition that we took for ours."""


class TopicsChanged(DaemonError):
    """Since we connected, a topic has been deleted, created anew or closed to us."""


FENCED = (
    Superseded,
    errors.CommitFailedError,
    errors.RebalanceInProgressError,
    errors.IllegalGenerationError,
    errors.UnknownMemberIdError,
    errors.ProducerFencedError,
    errors.InvalidProducerEpochError,
    errors.InvalidProducerIdMappingError,
    errors.InvalidTxnStateError,
)

_REMEDIES = {
    errors.SaslAuthenticationFailedError: "The broker rejected the credentials. Check kafka.sasl_username and the "
    "password, or the token.",
    TokenRefused: "There is no token for OAUTHBEARER. Check kafka.sasl_token_file, or else kafka.sasl_token_url, "
    "the client's id and secret, and kafka.sasl_scope.",
    errors.UnsupportedSaslMechanismError: "The broker does not offer this mechanism. Check kafka.sasl_mechanism.",
    errors.IllegalSaslStateError: "This listener does not use SASL. Check kafka.security_protocol and the port.",
    errors.AuthorizationError: "The broker denied access. Grant the ACLs that docs/kafka-security.md lists.",
    errors.FencedInstanceIdError: "Another daemon has joined with this group_instance_id. Give each its own.",
    errors.InvalidSessionTimeoutError: "The broker does not allow this kafka.consumer.session_timeout_ms. Keep it "
    "between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms.",
    errors.InvalidTransactionTimeoutError: "Lower kafka.producer.transaction_timeout_ms to what the broker allows.",
    errors.InconsistentGroupProtocolError: "Another kind of consumer is in this group. Choose another kafka.group_id.",
    errors.MessageSizeTooLargeError: "A topic's limit is lower than the daemon could see. Set "
    "kafka.producer.max_request_size to its max.message.bytes.",
    errors.InvalidRecordError: "The broker refused a message. Turn off validation on the topics the daemon writes.",
    errors.UnsupportedVersionError: "The broker lacks a feature that the daemon needs. Use Kafka 2.5 or later.",
    errors.KafkaConfigurationError: "The client refused its settings. Correct [kafka.consumer] or [kafka.producer].",
}


def stop_if_lasting(error: BaseException) -> None:
    """Raise `DaemonError` for an error that waiting will not cure."""
    for kind, remedy in _REMEDIES.items():
        if isinstance(error, kind):
            raise DaemonError(f"{remedy} ({error})") from None


@contextmanager
def first_contact(servers: tuple[str, ...]) -> Iterator[None]:
    """A cluster that has never answered is more likely a wrong address than an outage."""
    try:
        yield
    except errors.KafkaError as error:
        stop_if_lasting(error)
        raise DaemonError(
            f"Cannot reach Kafka at {', '.join(servers)} ({error}). Check kafka.bootstrap_servers, "
            "kafka.security_protocol and the certificates, and that the brokers' advertised addresses are reachable."
        ) from None
