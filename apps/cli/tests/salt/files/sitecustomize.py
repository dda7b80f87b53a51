"""Keeps Salt off the network: it looks up the machine's own name whatever its config says."""

import socket

system_lookup = socket.getaddrinfo


def without_dns(host, port, family=0, type=0, proto=0, flags=0):
    address = {"localhost": "127.0.0.1"}.get(host, host)
    return system_lookup(address, port, family, type, proto, socket.AI_NUMERICHOST)


socket.getaddrinfo = without_dns
socket.gethostname = lambda: "localhost"
socket.getfqdn = lambda name="": "localhost"
