"""A real gRPC server with the collector's settings, whose answers a test chooses."""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import grpc

from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto import wire
from stallwatch_proto.units import Address


def commit(_payload: bytes) -> pb.Ack:
    return pb.Ack(outcome=pb.OUTCOME_COMMITTED)


class ScriptedCollector:
    """`answer` maps a payload to an Ack, or to None for silence."""

    def __init__(
        self,
        answer: Callable[[bytes], pb.Ack | None] = commit,
        token: str | None = None,
        answers_per_stream: int | None = None,
    ) -> None:
        self.answer = answer
        self.token = token
        self.answers_per_stream = answers_per_stream
        self.payloads: list[bytes] = []
        self.streams = 0
        self.address = Address("", 0)

    @property
    def windows(self) -> list[pb.Window]:
        return [pb.Window.FromString(zlib.decompress(payload)) for payload in list(self.payloads)]

    @contextlib.contextmanager
    def serving(
        self,
        port: int = 0,
        host: str = "127.0.0.1",
        credentials: grpc.ServerCredentials | None = None,
        options: Sequence[tuple[str, int]] = wire.SERVER_OPTIONS,
    ) -> Iterator[Self]:
        service, method = wire.STREAM_METHOD.strip("/").split("/")
        handler: Any = grpc.stream_stream_rpc_method_handler(
            self._stream, pb.Envelope.FromString, pb.Ack.SerializeToString
        )
        handlers = [grpc.method_handlers_generic_handler(service, {method: handler})]
        server = grpc.server(ThreadPoolExecutor(8), handlers, options=options)
        if credentials:
            port = server.add_secure_port(f"{host}:{port}", credentials)
        else:
            port = server.add_insecure_port(f"{host}:{port}")
        self.address = Address(host, port)
        server.start()
        try:
            yield self
        finally:
            server.stop(0).wait()

    def _stream(
        self, envelopes: Iterator[pb.Envelope], context: grpc.ServicerContext
    ) -> Iterator[pb.Ack]:
        self.streams += 1
        given = dict(context.invocation_metadata()).get("authorization")
        if self.token and given != f"Bearer {self.token}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong token")
        for count, envelope in enumerate(envelopes, 1):
            self.payloads.append(envelope.window)
            if (ack := self.answer(envelope.window)) is not None:
                ack.sequence = envelope.sequence
                yield ack
            if count == self.answers_per_stream:
                return
