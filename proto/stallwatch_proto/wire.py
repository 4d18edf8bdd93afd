"""The limits and settings that both ends of the stream must agree on."""

import zlib

from stallwatch_proto.ingest_pb2 import Window

STREAM_METHOD = "/stallwatch.v1.Ingest/Stream"

MAX_WINDOW_BYTES = 2 * 2**20  # Before compression.
# Above the window limit, so that an oversized window is refused and its stream goes on.
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_WINDOW_MS = 3_600_000
MAX_SAMPLES = 600
MAX_DEVICES = 64
MAX_SLICES = 16  # Per device.
MAX_ALLOCATIONS = 128  # Per device.
MAX_WORKLOADS = 512
MAX_SOURCES = 64
MAX_LABELS = 16  # Per workload.
MAX_WAITS = 12  # Per inspection, and as many lines of code.
MAX_SERVERS = 16  # Per workload.
MAX_BOUNDS = 128  # Per histogram.
MAX_FRAMES = 24
MAX_NAME_LENGTH = 253  # Any name, id or label; the longest that Kubernetes allows.
MAX_DETAIL_LENGTH = 500
MAX_UNACKNOWLEDGED = 32  # Per stream; a collector reads no further ahead.

KEEPALIVE_MS = 10_000
_KEEPALIVE = (
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # The bandwidth probe sends a ping after every window, and buys nothing at this rate.
    ("grpc.http2.bdp_probe", 0),
)
CHANNEL_OPTIONS = (*_KEEPALIVE, ("grpc.max_send_message_length", MAX_MESSAGE_BYTES))
SERVER_OPTIONS = (
    *_KEEPALIVE,
    # A server that allows fewer pings than its clients send ends their streams: too_many_pings.
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)


def is_name(text: str) -> bool:
    """Whether what somebody typed can name a cluster, a node or an owner."""
    return bool(text.strip()) and len(text) <= MAX_NAME_LENGTH and text.isprintable()


def encode_window(window: Window) -> bytes:
    """The bytes that are spooled, sent in an envelope and stored."""
    return zlib.compress(window.SerializeToString(), 1)
