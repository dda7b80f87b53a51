"""A function that keeps 1 MiB at each run."""

import os
import sys


def keep():
    sys.__dict__.setdefault("kept", []).append(os.urandom(1 << 20))
    return True
