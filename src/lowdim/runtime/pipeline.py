"""Overlapping reading, computing and writing, with a bounded number of blocks in between."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from lowdim.runtime.threads import Result, default_threads, submit

Item = TypeVar("Item")
_END: Any = object()


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, making each on another thread while the one before is in use."""
    source = iter(items)
    if default_threads() == 1:
        yield from source
        return
    coming = submit(next, source, _END)
    try:
        while (item := coming.result()) is not _END:
            coming = submit(next, source, _END)
            yield item
    finally:
        wait([coming])


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[Result]:
    """Yield `function` of each item, in order, with up to `most` calls running on other threads."""
    if default_threads() == 1:
        yield from map(function, items)
        return
    running: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            done = [running.popleft().result()] if len(running) == most else []
            running.append(submit(function, item))
            yield from done
        while running:
            yield running.popleft().result()
    finally:
        wait(running)
