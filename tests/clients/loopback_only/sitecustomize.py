"""Keeps a Python process from looking up or connecting to any host but 127.0.0.1.

Clients swallow such errors, so each attempt is also noted in the file REFUSED_HOSTS names."""

import os
import sys


def refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1") and (path := os.environ.get("REFUSED_HOSTS")):
        with open(path, "a") as file:
            print(host, file=file)
        raise PermissionError(f"a client may reach only 127.0.0.1, not {host}")


sys.addaudithook(refuse_other_hosts)
