"""Checks PEM files before use, since a bad one would show only as a failed connection."""

import ssl
from pathlib import Path

from stallwatch_proto.errors import StallwatchError


def check_authority(ca: Path | None) -> None:
    try:
        if ca:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca)
    except ssl.SSLError:
        raise StallwatchError(f"{ca} holds no PEM certificate") from None
    except OSError as error:  # It does not name its file.
        raise StallwatchError(f"{ca}: {error.strerror}") from None


def check_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise StallwatchError(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
            f" ({error.strerror})"
        ) from None


def trusting(ca: Path | None) -> ssl.SSLContext:
    """For a client. With no `ca`, it trusts the system's authorities."""
    check_authority(ca)
    return ssl.create_default_context(cafile=ca)
