"""An external pillar that keeps memory at each call, as a faulty database driver might."""

import os
import sys


def ext_pillar(minion_id, pillar, mebibytes):
    # Salt loads this module anew for each call.
    sys.__dict__.setdefault("kept", []).append(os.urandom(mebibytes << 20))
    return {"leaky": True}
