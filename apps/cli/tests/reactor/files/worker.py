"""A worker that does what each event's data tells it to."""

import fcntl
import json
import os
import random
import sys
import time

leaked = []


def start_children():
    """One stays in the process group, and one leaves it and is orphaned."""
    for escapes in (False, True):
        reader, writer = os.pipe()
        if os.fork() == 0:
            if escapes:
                os.setsid()
                if os.fork():
                    os._exit(0)
            os.write(writer, b"%d\n" % os.getpid())
            time.sleep(600)
            os._exit(0)
        yield int(os.read(reader, 100))


def run_alone(name):
    """Whether no other run of this rule is in flight. Now and then it outlasts its period."""
    with open(name + ".lock", "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if random.random() < 0.002:
            time.sleep(0.025)
    return True


for line in sys.stdin:
    request = json.loads(line)
    data = request["data"]
    answer = {"pid": os.getpid(), "request": request, **data.get("answer", {})}
    if data.get("alone"):
        answer = {} if run_alone(request["rule"]) else {"error": "two at once"}
    if "leak" in data:
        leaked.append(b"x" * data["leak"])
    if "children" in data:
        with open("pids.new", "w") as file:
            json.dump([os.getpid(), *start_children()], file)
        os.rename("pids.new", "pids")
    while "until" in data and not os.path.exists(data["until"]):
        time.sleep(0.01)
    if "crash" in data:
        sys.exit(data["crash"])
    while "flood" in data:
        getattr(sys, data["flood"]).write("x" * 10000)
    sys.stdout.write(data.get("print", "") + json.dumps(answer) + "\n")
    if "exit" in data:
        time.sleep(0.1)
        os._exit(data["exit"])
