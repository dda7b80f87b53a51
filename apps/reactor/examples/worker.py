#!/usr/bin/env python3
"""A worker: it reads one JSON request on each line, and answers each with one line.

This one is given the returns of state runs, and fires an event for each state that failed.
"""

import json
import sys
from typing import Any


def handle(tag: str, data: dict[str, Any]) -> dict[str, Any]:
    states = data["return"]
    if not isinstance(states, dict):
        return {"error": f"the states of {data['id']} did not run: {states}"}
    failed = [state for state in states.values() if state["result"] is False]
    # Standard error goes to the daemon's log. Standard output is only for answers.
    print(f"{tag}: {len(failed)} of {len(states)} states failed", file=sys.stderr)
    return {
        "checked": len(states),
        "fire": [
            {
                "tag": f"alert/{data['id']}",
                "data": {"state": state.get("__id__"), "comment": state.get("comment")},
            }
            for state in failed
        ],
    }


for line in sys.stdin:
    request = json.loads(line)
    try:
        answer = handle(request["tag"], request["data"])
    except (KeyError, TypeError) as error:
        answer = {"error": f"not the return of a state run: {error!r}"}
    print(json.dumps(answer), flush=True)
