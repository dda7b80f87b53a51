"""Prints whether Salt's publisher would start under the shim: try_shim.py SHIM MAJOR OPTS"""

import json
import logging
import runpy
import sys
import threading
import types

import salt.config
import salt.utils.process
import salt.version

logging.getLogger().addHandler(logging.StreamHandler())
salt.version.__saltstack_version__.major = int(sys.argv[2])
opts = {**salt.config.master_config("master/master"), **json.loads(sys.argv[3])}
manager = salt.utils.process.ProcessManager
manager.add_process = lambda self, tgt, args=None, kwargs=None, name=None: print("started", name)

shim = runpy.run_path(sys.argv[1], {"__opts__": opts})
shim["_greet"].__globals__["DAEMON_PATIENCE_S"] = 1
assert shim["__virtual__"]()
transport = types.SimpleNamespace(started=threading.Event())
publisher = types.MethodType(print, types.SimpleNamespace(transport=transport))
for name in ("EventPublisher", "Maintenance"):
    manager.add_process(None, publisher, name=name)
