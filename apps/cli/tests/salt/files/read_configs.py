"""Prints what Salt makes of each of a list of config directories, or null if it refuses one."""

import json
import os
import sys

import salt.config

with open(sys.argv[1]) as file:
    directories = json.load(file)
for directory in directories:
    try:
        opts = salt.config.master_config(os.path.join(directory, "master"))
    except (Exception, SystemExit):  # noqa: BLE001
        print("null")
        continue
    settings = [
        os.path.normpath(opts["sock_dir"]),
        os.path.normpath(opts["cachedir"]),
        int(opts["ret_port"]),
        opts["user"],
        float(opts["timeout"]),
        opts["ext_job_cache"] or "",
        bool(opts["order_masters"]),
        opts["transport"],
        opts["tcp_master_pub_port"] if opts["ipc_mode"] == "tcp" else None,
    ]
    print(json.dumps(settings))
