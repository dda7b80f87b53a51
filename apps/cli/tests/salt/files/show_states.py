"""Prints the return in a file of JSON as Salt's highstate output does."""

import json
import sys

import salt.config
import salt.output

with open(sys.argv[1]) as file:
    data = json.load(file)["data"]
opts = {**salt.config.master_config("master/master"), "color": False}
print(salt.output.out_format({data["id"]: data["return"]}, "highstate", opts))
