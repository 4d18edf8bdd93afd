"""The gRPC stream: checks the token, hands windows to the batcher and returns its answers."""

import asyncio
import random
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from stallwatch_collector.ingest.batcher import Batcher
from stallwatch_collector.ingest.health_counters import HealthCounter, HealthCounters
from stallwatch_collector.ingest.pipeline import Result
from stallwatch_collector.model.tokens import Tokens, current
from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.wire import MAX_UNACKNOWLEDGED, STREAM_METHOD

SERVICE, _METHOD = STREAM_METHOD.strip("/").split("/")
_READER_SECONDS = 15
_TOKEN_CHECK_SECONDS = 2
_Context = grpc.aio.ServicerContext[bytes, bytes]


class _Stream:
    def __init__(self, batcher: Batcher, context: _Context, token: str) -> None:
        self._batcher, self._context = batcher, context
        self.token, self.is_revoked = token, False
        self._room = asyncio.Semaphore(MAX_UNACKNOWLEDGED)
        self._acks: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unanswered = 0
        self._reading = True
        self.reader = asyncio.create_task(self._read())

    def revoke(self) -> None:
        self.is_revoked = True
        self.reader.cancel()

    async def _read(self) -> None:
        try:
            while await self._room.acquire():
                message: Any = await self._context.read()
                if message is grpc.aio.EOF:
                    return
                self._unanswered += 1
                try:
                    envelope = pb.Envelope.FromString(message)
                except DecodeError:
                    refusal = Result(pb.OUTCOME_REFUSED, "the message is not an Envelope")
                    self._batcher.answer(partial(self._answer, 0), refusal)
                else:
                    self._batcher.submit(envelope.window, partial(self._answer, envelope.sequence))
        finally:
            self.finish()

    def finish(self) -> None:
        """The stream ends once what has been read is answered."""
        self._reading = False
        self._acks.put_nowait(None)

    async def write(self) -> None:
        while self._reading or self._unanswered:
            if ack := await self._acks.get():
                async with asyncio.timeout(_READER_SECONDS):
                    await self._context.write(ack)
                self._unanswered -= 1
                if self._reading:
                    self._room.release()

    def _answer(self, sequence: int, result: Result) -> None:
        outcome, reason, retry_after_ms, _ = result
        ack = pb.Ack(
            sequence=sequence, outcome=outcome, reason=reason, retry_after_ms=retry_after_ms
        )
        self._acks.put_nowait(ack.SerializeToString())


class IngestService:
    def __init__(
        self,
        batcher: Batcher,
        tokens: Tokens,
        health_counters: HealthCounters,
        max_age_seconds: float,
        max_streams: int,
    ) -> None:
        self._batcher, self._tokens, self._health_counters = batcher, tokens, health_counters
        self._max_age_seconds, self._max_streams = max_age_seconds, max_streams
        self._streams: set[_Stream] = set()
        self._token_checks: asyncio.Task[None] | None = None

    def handler(self) -> grpc.GenericRpcHandler:
        method: Any = grpc.stream_stream_rpc_method_handler(self._serve)
        return grpc.method_handlers_generic_handler(SERVICE, {_METHOD: method})

    def finish_streams(self) -> None:
        for stream in self._streams:
            stream.finish()

    async def _serve(self, _requests: object, context: _Context) -> None:
        pairs: Any = context.invocation_metadata() or ()
        token = dict(pairs).get("authorization", "").partition(" ")[2]
        await self._check_token(token, context)
        if len(self._streams) >= self._max_streams:
            await self._drop(
                context, "the collector has all the streams that --max-connections allows"
            )
        stream = _Stream(self._batcher, context, token)
        if callable(self._tokens.write) and self._token_checks is None:
            self._token_checks = asyncio.create_task(self._end_revoked_streams())
        # Ending streams now and then lets agents find replicas that were added meanwhile.
        age = self._max_age_seconds * random.uniform(0.75, 1.25)
        timer = asyncio.get_running_loop().call_later(age, stream.finish)
        self._streams.add(stream)
        self._health_counters[HealthCounter.STREAMS] = len(self._streams)
        try:
            await stream.write()
            if stream.is_revoked:
                await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the write token was revoked")
        except TimeoutError:
            await self._drop(context, "the client does not read its answers")
        finally:
            self._streams.discard(stream)
            self._health_counters[HealthCounter.STREAMS] = len(self._streams)
            timer.cancel()
            stream.reader.cancel()
            stream.reader.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _drop(self, context: _Context, reason: str) -> None:
        self._health_counters[HealthCounter.GRPC_DROPPED] += 1
        await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, reason)

    async def _end_revoked_streams(self) -> None:
        """A token must be missing twice, since a file is empty for a moment while it is saved."""
        missing: set[_Stream] = set()
        while True:
            await asyncio.sleep(_TOKEN_CHECK_SECONDS)
            valid, before = current(self._tokens.write), missing
            missing = {stream for stream in self._streams if stream.token not in valid}
            for stream in missing & before:
                stream.revoke()

    async def _check_token(self, offered: str, context: _Context) -> None:
        if refusal := self._tokens.refusal(offered, "write"):
            self._health_counters[HealthCounter.GRPC_DENIED] += 1
            codes = grpc.StatusCode
            code = codes.PERMISSION_DENIED if refusal.is_known else codes.UNAUTHENTICATED
            await context.abort(code, refusal.reason)
