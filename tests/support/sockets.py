"""Clients that send, and read, only as much as they like."""

import socket
from contextlib import suppress


def open_request(service, head, body=b""):
    """`head` is a method and a path, a line end, and what follows the Host header."""
    connection = socket.create_connection(("127.0.0.1", service.http.base_url.port), timeout=90)
    # The service may already have dropped it.
    with suppress(ConnectionError):
        connection.sendall(
            head.replace("\n", " HTTP/1.1\r\nHost: localhost\r\n", 1).encode() + body
        )
    return connection


def read_to_end(connection):
    """All that arrives before the service ends the connection."""
    received = bytearray()
    with connection, suppress(ConnectionError):
        while block := connection.recv(1 << 20):
            received += block
    return bytes(received)
