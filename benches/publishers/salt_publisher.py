"""Runs Salt 3006's own event publisher by itself: salt_publisher.py SOCK_DIR"""

import logging
import sys

import salt.config
import salt.utils.event

# As in a master whose config sets nothing else.
logging.getLogger().setLevel(logging.WARNING)
opts = salt.config.apply_master_config({"id": "master", "sock_dir": sys.argv[1]})
salt.utils.event.EventPublisher(opts).run()
