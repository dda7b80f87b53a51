"""Prints the microseconds that Salt's reactor takes to find that none of N rules matches a tag."""

import statistics
import sys
import time
from types import SimpleNamespace

from salt.utils.reactor import Reactor

rules = [{f"app/{number}/*/start": ["a.sls"]} for number in range(int(sys.argv[1]))]
reactor = SimpleNamespace(opts={"reactor": rules})
assert Reactor.list_reactors(reactor, "app/1/web-1/start") == ["a.sls"]


def cost() -> float:
    start, calls = time.process_time(), 0
    while time.process_time() - start < 0.3:
        for _ in range(10):
            assert not Reactor.list_reactors(reactor, "app/1/web-1/other")
        calls += 10
    return (time.process_time() - start) * 1e6 / calls


print(statistics.median(cost() for _ in range(5)))
