"""The limits that Linux's control groups, of either version, put on this process."""

import functools
import math
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:  # another system, or no such limit
        return []


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, as a limit on any one binds."""
    folders = []
    for line in _words(MEMBERSHIP):
        controllers, _, group = line.partition(":")[2].partition(":")
        if group and (not controllers or controller in controllers.split(",")):
            root, own = MOUNT / controller if controllers else MOUNT, Path(group.lstrip("/"))
            folders += [root / each for each in (own, *own.parents)]
    return folders


@functools.cache
def most_cores() -> float:
    """The cores' worth of time that the process may use; infinite if there is no quota."""
    cores = math.inf
    for folder in _groups("cpu"):
        version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        quota = _words(folder / "cpu.max") or version_1
        if len(quota) == 2 and quota[0].isdecimal():
            cores = min(cores, int(quota[0]) / int(quota[1]))
    return cores


def free_bytes() -> float:
    """The memory left under the limit; infinite if there is none."""
    free = math.inf
    for folder in _groups("memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if not limit or not limit[0].isdecimal():
            continue
        used = (
            _words(folder / "memory.current") or _words(folder / "memory.usage_in_bytes") or ["0"]
        )
        words = _words(folder / "memory.stat")
        counts = dict(zip(words[::2], map(int, words[1::2]), strict=False))
        # Cached files count as used, but give way.
        kinds = "active_file", "inactive_file"
        cached = sum(counts.get(f"total_{kind}", counts.get(kind, 0)) for kind in kinds)
        free = min(free, max(0, int(limit[0]) - int(used[0]) + cached))
    return free
