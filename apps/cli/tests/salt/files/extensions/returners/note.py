"""A returner that leaves a file in the minion's root."""

import pathlib


def returner(ret):
    pathlib.Path(__opts__["root_dir"], "returned").write_text(ret["fun"])  # noqa: F821
