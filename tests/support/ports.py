"""Ports for servers that must be told one before they start.

A port found by binding to 0 and letting go may be given to another socket before the server binds it. These come from
below the range that Linux gives out, and are claimed by a name that every process on the same network sees.
"""

import atexit
import contextlib
import random
import socket

PORTS = range(20000, 25000)


def free_port():
    """A port that no later call returns, in this process or another, for as long as this one runs."""
    for port in random.sample(PORTS, len(PORTS)):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            # The claim comes first, since trying the port could get in its owner's way.
            stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0davit-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            atexit.register(stack.pop_all().close)
            return port
    raise OSError(f"every port from {PORTS.start} to {PORTS.stop - 1} is taken")
