"""Tries the credentials before connecting. The client would report bad ones as a timeout, or prompt for a password."""

import ssl

from stream_ocsvm import SettingsError

from .client_options import Options


def require_usable(options: Options) -> None:
    _try_certificates(options)
    if options.get("sasl_mechanism") == "AWS_MSK_IAM":
        _try_aws()


def _try_aws() -> None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise SettingsError("AWS_MSK_IAM needs botocore. Install it with: pip install 'stream-ocsvm[aws]'") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise SettingsError("AWS_MSK_IAM needs the cluster's region. Set AWS_DEFAULT_REGION.")
        if session.get_credentials() is None:
            raise SettingsError("AWS_MSK_IAM found no credentials. Give the daemon a role, AWS_PROFILE or keys.")
    except BotoCoreError as error:
        raise SettingsError(f"AWS_MSK_IAM cannot use the AWS configuration: {error}.") from None


def _try_certificates(options: Options) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority := options.get("ssl_cafile"):
        try:
            context.load_verify_locations(authority)
        except OSError as error:
            raise SettingsError(
                f"Cannot use kafka.ssl_cafile, {authority}: {error.strerror}. Give a file of PEM certificates."
            ) from None
    if certificate := options.get("ssl_certfile"):
        try:
            context.load_cert_chain(certificate, options.get("ssl_keyfile"), options.get("ssl_password", ""))
        except OSError as error:
            raise SettingsError(
                f"Cannot use kafka.ssl_certfile, {certificate}, with its key: {error.strerror}. Check that both are "
                "PEM, that kafka.ssl_keyfile belongs to the certificate, and the key's kafka.ssl_password."
            ) from None
