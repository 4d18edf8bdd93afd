"""Loads the server's certificate, and loads it again when it is renewed."""

import logging

import grpc

from stallwatch_collector.app.settings import Tls
from stallwatch_proto.certificates import check_authority, check_certificate
from stallwatch_proto.errors import StallwatchError

log = logging.getLogger(__name__)


def check(tls: Tls) -> None:
    check_certificate(tls.certificate, tls.key)
    check_authority(tls.client_ca)


class Renewals:
    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        self.pem = self._read()

    def happened(self) -> bool:
        """Whether the files now hold something new and usable."""
        try:
            pem = self._read()
            if pem == self.pem:
                return False
            check(self._tls)
        except (OSError, StallwatchError):  # Caught between two writes.
            return False
        self.pem = pem
        log.info("loaded the renewed certificate %s", self._tls.certificate)
        return True

    def _read(self) -> tuple[bytes, bytes, bytes | None]:
        tls = self._tls
        client_ca = tls.client_ca.read_bytes() if tls.client_ca else None
        return tls.key.read_bytes(), tls.certificate.read_bytes(), client_ca


def grpc_credentials(tls: Tls) -> grpc.ServerCredentials:
    renewals = Renewals(tls)

    def configuration() -> grpc.ServerCertificateConfiguration:
        key, certificate, client_ca = renewals.pem
        return grpc.ssl_server_certificate_configuration([(key, certificate)], client_ca)

    return grpc.dynamic_ssl_server_credentials(
        configuration(),
        lambda: configuration() if renewals.happened() else None,  # type: ignore[arg-type,return-value]
        require_client_authentication=tls.client_ca is not None,
    )
