"""Prints in hex what Salt sends for each word of a JSON list: read_arguments.py FILE"""

import json
import sys

import salt.payload
import salt.utils.args

with open(sys.argv[1]) as words:
    for word in json.load(words):
        print(salt.payload.dumps(salt.utils.args.parse_input([word]), use_bin_type=True).hex())
