"""Turns off a Salt master's own event publisher, so that `tagbus daemon` can stand in for it.

The master imports its file server backends before it starts any child process, so this poses
as one. It serves no files. Unless all is as it expects, it says why and changes nothing.
"""

import contextlib
import json
import logging
import os
import socket
import time
from typing import Any

import salt.utils.process
import salt.version

__opts__: dict  # type: ignore[type-arg]

log = logging.getLogger(__name__)

KNOWN_RELEASES = (3006, 3007, 3008)
DAEMON_PATIENCE_S = 10


def __virtual__() -> bool:
    opts = __opts__  # noqa: F821
    manager = salt.utils.process.ProcessManager
    start = getattr(manager, "add_process", None)
    major = salt.version.__saltstack_version__.major
    if major not in KNOWN_RELEASES or start is None:
        _stand_back(f"Salt {salt.version.__version__} is not a release that this shim knows", opts)
        return True
    if hasattr(start, "is_tagbus"):
        return True

    def add_process(self: Any, tgt: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("name") != "EventPublisher":
            return start(self, tgt, *args, **kwargs)
        # Since 3007 the target is a method of a channel, and the master waits for its flag.
        transport = getattr(getattr(tgt, "__self__", None), "transport", None)
        flag = getattr(transport, "started", None)
        if major > 3006 and flag is None:
            obstacle = "this Salt starts its publisher in a way that is not known"
        else:
            obstacle = _obstacle(opts)
        if obstacle:
            _stand_back(obstacle, opts)
            return start(self, tgt, *args, **kwargs)
        if flag is not None:
            flag.set()
        log.info("tagbus: the daemon is the event publisher")
        return None

    add_process.is_tagbus = True  # type: ignore[attr-defined]
    manager.add_process = add_process
    return True


def _stand_back(reason: str, opts: Any) -> None:
    log.warning("tagbus: leaving Salt's own event publisher running, because %s", reason)
    if opts["ipc_mode"] != "tcp":
        return
    # Salt can take a socket file from the daemon, but not a port. Without its file, it exits.
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(opts["sock_dir"], "tagbus.ipc"))
        for _ in range(DAEMON_PATIENCE_S * 5):
            _knock(opts)
            time.sleep(0.2)


def _knock(opts: Any) -> None:
    """Connects to the pull port, at the address where this master's processes will."""
    is_ipv6 = opts.get("ipv6") and salt.version.__saltstack_version__.major > 3006
    host = "::1" if is_ipv6 else "127.0.0.1"
    socket.create_connection((host, int(opts["tcp_master_pull_port"])), 1).close()


def _obstacle(opts: Any) -> str:
    """Why the daemon cannot serve this master. It is empty if it can."""
    if opts.get("cluster_id") or opts.get("cluster_peers"):
        return "a master cluster runs inside it"
    path = os.path.join(opts["sock_dir"], "tagbus.ipc")
    try:
        greeting = _greet(path)
    except (OSError, ValueError) as error:
        return f"no daemon answers at {path} ({error}); start it before the master"
    if "error" in greeting:
        return f"the daemon says: {greeting['error']}"

    version = salt.version.__saltstack_version__
    framing = "prefixed" if version.major == 3006 and version.minor >= 26 else "bare"
    if greeting.get("pub_framing") != framing:
        return f"the daemon needs --salt-version {version.major}.{version.minor}"
    ports = [int(opts["tcp_master_pub_port"]), int(opts["tcp_master_pull_port"])]
    if greeting.get("tcp_ports") != (ports if opts["ipc_mode"] == "tcp" else None):
        return "the daemon has another ipc_mode or other ports; give it --salt-config"
    try:
        if opts["ipc_mode"] == "tcp":
            _knock(opts)
    except OSError:
        return "the daemon does not know of this master's ipv6; give it --salt-config"
    return ""


def _greet(path: str) -> Any:
    deadline = time.monotonic() + DAEMON_PATIENCE_S
    while True:
        try:
            with socket.socket(socket.AF_UNIX) as daemon:
                daemon.settimeout(DAEMON_PATIENCE_S)
                daemon.connect(path)
                daemon.sendall(b'{"version": 1, "request": "hello"}\n')
                with daemon.makefile("rb") as lines:
                    return json.loads(lines.readline())
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
