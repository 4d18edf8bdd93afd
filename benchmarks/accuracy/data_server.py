"""Sends as many bytes as it is asked for: python -m benchmarks.accuracy.data_server PORT CONTROL"""

import contextlib
import socket
import socketserver
import struct
import sys


class _Batches(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while request := self.rfile.read(4):
                self.wfile.write(bytes(*struct.unpack("!I", request)))


def main(port: str, congestion_control: str) -> None:
    with socketserver.ThreadingTCPServer(("", int(port)), _Batches) as server:
        with contextlib.suppress(OSError):  # The kernel's default serves where this one is absent.
            server.socket.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_CONGESTION, congestion_control.encode()
            )
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
