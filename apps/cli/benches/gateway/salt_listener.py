"""Prints the µs that rest_tornado's listener spends on an event, with so many waits pending.

Its HTTP API has no route that only waits, so this calls the listener itself, and leaves out
reading the socket.
"""

import asyncio
import inspect
import os
import sys
import time

import salt.config
import salt.payload
from salt.netapi.rest_tornado import saltnado


class Request:
    """Stands for a request, which the listener uses as a key."""

    _finished = False


async def main(pending: int) -> None:
    opts = salt.config.client_config(os.path.join(os.environ["SALT_CONFIG_DIR"], "master"))
    listener = saltnado.EventListener({}, opts)
    for number in range(pending):
        listener.get_event(Request(), tag=f"salt/job/{number:020}/ret/")
    data = salt.payload.dumps({"n": 0, "pad": "x" * 150}, use_bin_type=True)
    event = b"salt/job/90000000000000000000/ret/web-1\n\n" + data

    start, events = time.process_time(), 0
    while time.process_time() - start < 1:
        for _ in range(100):
            handled = listener._handle_event_socket_recv(event)
            if inspect.isawaitable(handled):
                await handled
        events += 100
    print(f"{(time.process_time() - start) / events * 1e6:.1f}", flush=True)
    os._exit(0)


asyncio.run(main(int(sys.argv[1])))
