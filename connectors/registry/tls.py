"""The registry's TLS. Whatever has no setting of its own is as for the broker."""

import ssl
from collections.abc import Mapping
from typing import Any

from stream_ocsvm import SettingsError

from .settings import RegistrySettings


def context(settings: RegistrySettings, broker: Mapping[str, Any]) -> ssl.SSLContext:
    """`broker` has the broker's ssl_cafile, ssl_certfile, ssl_keyfile and ssl_password, if any."""
    authority, certificate = settings.schema_registry_ssl_cafile, settings.schema_registry_ssl_certfile
    try:
        tls = ssl.create_default_context(cafile=authority)
        if authority is None and broker.get("ssl_cafile"):
            tls.load_verify_locations(broker["ssl_cafile"])
    except OSError as error:
        raise SettingsError(
            f"Cannot use {authority or broker['ssl_cafile']} as kafka.schema_registry_ssl_cafile: {error.strerror}. "
            "Give a file of PEM certificates."
        ) from None
    tls.check_hostname = settings.schema_registry_ssl_check_hostname is not False

    if certificate:
        secret = settings.schema_registry_ssl_password
        key, password = settings.schema_registry_ssl_keyfile, secret and secret.get_secret_value()
    else:
        certificate, key, password = map(broker.get, ("ssl_certfile", "ssl_keyfile", "ssl_password"))
    if certificate:
        try:
            tls.load_cert_chain(certificate, key, str(password or ""))  # given None, OpenSSL would prompt
        except OSError as error:
            raise SettingsError(
                f"Cannot use {certificate} as kafka.schema_registry_ssl_certfile: {error.strerror}. Check that it and "
                "its key are PEM and belong together, and the key's kafka.schema_registry_ssl_password."
            ) from None
    return tls
