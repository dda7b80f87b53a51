"""Prints 20 runs, some hours apart, of each of a list of cron lines, or null if it is refused."""

import json
import sys

import croniter

with open(sys.argv[1]) as file:
    lines = json.load(file)
for line in lines:
    try:
        runs = [int(croniter.croniter(line, 1_800_000_000).get_next())]
        while len(runs) < 20:
            runs.append(int(croniter.croniter(line, runs[-1] + 40_000).get_next()))
    except croniter.CroniterError:
        runs = None
    print(json.dumps(runs))
