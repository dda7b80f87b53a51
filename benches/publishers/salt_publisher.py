"""Runs Salt 3006's own event publisher by itself: salt_publisher.py SOCK_DIR"""

import sys

import salt.utils.event

salt.utils.event.EventPublisher({"sock_dir": sys.argv[1]}).run()
