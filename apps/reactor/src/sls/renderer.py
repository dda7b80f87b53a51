"""Renders a master's reactor files with Salt's own code, and hands back their actions unstarted.

It is a worker: it answers each line of JSON with one. Its argument is the master's config.
"""

import json
import logging
import os
import sys
from typing import Any

import salt.config
import salt.payload
import salt.utils.args
import salt.utils.reactor

# What Salt adds to each action for its own use.
BOOKKEEPING = ("state", "name", "order")


class Complaints(logging.Handler):
    """Salt's reactor logs each mistake in a file, and goes on with the rest."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        self.lines.append(f"{record.getMessage()} {cause or ''}".strip())


class Collector(salt.utils.reactor.ReactWrap):  # type: ignore[misc]
    """Reads each action's arguments as Salt does, and keeps the action in place of starting it."""

    def __init__(self, opts: dict[str, Any]) -> None:
        self.opts = opts
        self.client_cache: dict[str, Any] = {}
        self.actions: list[dict[str, Any]] = []

    def populate_client_cache(self, low: dict[str, Any]) -> None:
        # These are needed only for their functions' signatures.
        if low["state"] in ("runner", "wheel") and "args" not in low:
            super().populate_client_cache(low)

    def local(self, fun: str, tgt: Any, **kwargs: Any) -> None:
        kind = kwargs.pop("tgt_type", "glob")
        if kind == "list" and isinstance(tgt, str):
            tgt = tgt.split(",")
        elif kind == "compound" and isinstance(tgt, list):
            tgt = " ".join(tgt)
        elif kind != "list" and isinstance(tgt, list):
            raise ValueError("a list of targets needs tgt_type: list")
        arg = salt.utils.args.condition_input(kwargs.pop("arg", ()), kwargs.pop("kwarg", None))
        options = {k: v for k, v in kwargs.items() if k not in BOOKKEEPING and k[:2] != "__"}
        self.actions.append(
            {"fun": fun, "tgt": tgt, "tgt_type": kind, "arg": arg, "options": options}
        )

    def runner(self, fun: str, **kwargs: Any) -> None:
        self.keep_call("runner", fun, kwargs)

    def wheel(self, fun: str, **kwargs: Any) -> None:
        self.keep_call("wheel", fun, kwargs)

    def caller(self, fun: str, **kwargs: Any) -> None:
        raise ValueError("`caller` is for a minion's reactor; on a master, use `local`")

    def keep_call(self, client: str, fun: str, low: dict[str, Any]) -> None:
        call = {"client": client, "fun": fun, "arg": list(low["arg"]), "kwarg": low["kwarg"]}
        self.actions.append(call)


def serve(config: str) -> None:
    # A template may print or read, so the protocol moves off the standard streams.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    opts = salt.config.master_config(config)
    reactor, collector, complaints = salt.utils.reactor.Reactor(opts), Collector(opts), Complaints()
    logging.getLogger("salt.utils.reactor").addHandler(complaints)
    for line in requests:
        request = json.loads(line)
        data = salt.payload.loads(bytes.fromhex(request["data"]["event"]), encoding="utf-8")
        collector.actions, complaints.lines = [], []
        for action in reactor.reactions(request["tag"], data, request["data"]["files"]):
            collector.run(action)
        actions = salt.payload.dumps(collector.actions, use_bin_type=True).hex()
        answer = {"actions": actions, "error": "; ".join(complaints.lines) or None}
        print(json.dumps(answer), file=answers, flush=True)


serve(sys.argv[1])
