"""Opens a channel to one of the collector's addresses, and explains why one failed."""

import codecs
import os
import re
from pathlib import Path
from urllib.parse import quote

import grpc

from stallwatch_agent.delivery.settings import TlsSettings, UplinkSettings
from stallwatch_proto import wire
from stallwatch_proto.certificates import check_authority, check_certificate
from stallwatch_proto.text import printable

# gRPC's default resolver passes over nsswitch.conf, through which many clusters name their nodes.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

_OPTIONS = (
    # In random order, so that agents spread over a service's replicas.
    ("grpc.service_config", '{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}'),
    # Otherwise a new channel inherits the last one's connection, or its backoff.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
)


def open_channel(settings: UplinkSettings) -> grpc.aio.Channel:
    """Each new channel looks the name up afresh, and reads the certificates again."""
    target = f"dns:///{quote(str(settings.collector), safe='[]:')}"
    options = [*wire.CHANNEL_OPTIONS, *_OPTIONS]
    if settings.tls is None:
        return grpc.aio.insecure_channel(target, options)
    if settings.tls.server_name:
        options.append(("grpc.ssl_target_name_override", settings.tls.server_name))
    return grpc.aio.secure_channel(target, read_credentials(settings.tls), options)


def read_credentials(tls: TlsSettings) -> grpc.ChannelCredentials:
    ca, key, cert = (_read(path) for path in (tls.ca, tls.client_key, tls.client_cert))
    check_authority(tls.ca)
    if tls.client_cert:
        check_certificate(tls.client_cert, tls.client_key)
    return grpc.ssl_channel_credentials(ca, key, cert)


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8) if path else None


def refuses_token(error: grpc.aio.AioRpcError) -> bool:
    return error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


def explain(error: grpc.aio.AioRpcError, settings: UplinkSettings) -> str:
    where, details = f"the collector at {settings.collector}", error.details() or ""
    if refuses_token(error):
        return f"{where} refused this agent's token: give its write token with --write-token"
    if error.code() == grpc.StatusCode.UNIMPLEMENTED:
        return f"{settings.collector} is not a stallwatch collector's gRPC port"
    if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return f"{where} turned this agent away: {printable(details, wire.MAX_DETAIL_LENGTH)}"
    if re.search("errors resolving|DNS resolution failed", details):
        return f"cannot look up the collector's name {settings.collector.host}: check --collector"
    # gRPC nests its causes; the innermost says what happened.
    cause = re.sub(
        r".*(?:last error: \w+: |ipv[46]:\S+ |remote host: |connect: |SO_ERROR\): )", "", details
    )
    if re.search("refused|route|unreachable|time[d ]*out|timeout", cause, re.IGNORECASE):
        hint = "check --collector"
    elif settings.tls:
        hint = "check that it uses TLS, and --tls-ca, --tls-server-name and --tls-client-cert"
    else:
        hint = "check that this is its gRPC port, and add --tls if it uses TLS"
    return f"cannot reach {where} ({printable(cause, wire.MAX_DETAIL_LENGTH)}): {hint}"
