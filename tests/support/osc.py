"""Catching what the OSC senders send."""

import socket
from contextlib import closing, contextmanager

from pythonosc.osc_packet import OscPacket


@contextmanager
def caught(kind, **options):
    """Yield a sender, and a function that returns the datagrams that have arrived since it was last called."""

    def arrived():
        receiver.sendto(b"end", receiver.getsockname())
        return list(iter(lambda: receiver.recv(65536), b"end"))

    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        with closing(kind(f"localhost:{receiver.getsockname()[1]}", **options)) as sender:
            yield sender, arrived


def messages(datagrams):
    return [(one.message.address, one.message.params) for data in datagrams for one in OscPacket(data).messages]
