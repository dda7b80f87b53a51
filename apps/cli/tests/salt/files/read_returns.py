"""Reads COUNT numbered returns with Salt's own reader: read_returns.py SOCK_DIR COUNT"""

import sys

import salt.utils.event

sock_dir, count = sys.argv[1], int(sys.argv[2])
bus = salt.utils.event.get_master_event({"sock_dir": sock_dir}, sock_dir, listen=True)
print("listening")
for number in range(count):
    event = bus.get_event(wait=60, full=True)
    assert event["tag"] == f"salt/job/7/ret/m{number}", (number, event["tag"])
    assert len(event["data"]["pad"]) == 200_000
print("read", count)
