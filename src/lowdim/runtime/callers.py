"""Pointing a warning at the user's own line."""

import inspect


def caller_level() -> int:
    """The `stacklevel` of the first frame outside lowdim, for the function that calls this."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("lowdim."):
        frame, level = frame.f_back, level + 1
    return level
