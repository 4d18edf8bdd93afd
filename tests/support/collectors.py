"""A real collector process, and a plain client of its stream."""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx

from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.wire import STREAM_METHOD, encode_window
from tests.support.processes import STALLWATCH, free_port, running, wait_for


@dataclass
class Collector:
    process: subprocess.Popen
    grpc: str
    url: str
    log: Path
    http: httpx.Client

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def send(self, *windows, token=None):
        """Sends windows, or bytes in their place, on one stream; returns the acks in that order."""
        with grpc.insecure_channel(self.grpc) as channel:
            return send(channel, *windows, token=token)


def send(channel, *windows, token=None):
    stream = channel.stream_stream(STREAM_METHOD, pb.Envelope.SerializeToString, pb.Ack.FromString)
    envelopes = [
        pb.Envelope(sequence=number, window=w if isinstance(w, bytes) else encode_window(w))
        for number, w in enumerate(windows, 1)
    ]
    metadata = [("authorization", f"Bearer {token}")] if token else []
    return sorted(stream(iter(envelopes), metadata=metadata, timeout=60), key=lambda a: a.sequence)


@contextlib.contextmanager
def collector(folder, *arguments, command="collector", ports=None, env=None, verify=None):
    """Runs on `folder` as its data folder. `ports` are gRPC's and HTTP's, for a restart."""
    folder.mkdir(parents=True, exist_ok=True)
    grpc_port, http_port = ports or (free_port(), free_port())
    address, log = f"127.0.0.1:{grpc_port}", folder / f"collector-{http_port}.log"
    url = f"{'https' if verify else 'http'}://127.0.0.1:{http_port}"
    line = [*STALLWATCH, command, "--data-dir", folder, "--grpc", address]
    with (
        running([*line, "--http", f"127.0.0.1:{http_port}", *arguments], log, env) as process,
        httpx.Client(base_url=url, timeout=60, verify=verify or True) as http,
    ):

        def ready():
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(httpx.TransportError):
                return http.get("/readyz").is_success

        wait_for(ready, "the collector")
        yield Collector(process, address, url, log, http)
