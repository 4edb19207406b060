"""`relay.py HOST PORT TARGET` passes TCP connections on from one port of HOST to another.

It stands for the network between a member and everyone outside it. While the process is stopped,
connections hang, as they do in a network partition.
"""

import socket
import sys
from contextlib import suppress
from threading import Thread


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _relay(client: socket.socket, host: str, target: int) -> None:
    with client, suppress(OSError), socket.create_connection((host, target)) as server:
        answers = Thread(target=_copy, args=(server, client))
        answers.start()
        _copy(client, server)
        answers.join()


def _serve(host: str, port: int, target: int) -> None:
    with socket.create_server((host, port), backlog=1024) as listener:
        while True:
            Thread(target=_relay, args=(listener.accept()[0], host, target), daemon=True).start()


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
