"""Tries the TLS files before connecting. The client would report a bad one as a timeout, or prompt for a password."""

import ssl

from stream_ocsvm import SettingsError

from .client_options import Options


def require_usable_certificates(options: Options) -> None:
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
