"""One lazy pool for all serial kernels, safe to share between callers and across a fork."""

import contextlib
import contextvars
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from lowdim.runtime import container

Progress: TypeAlias = Callable[[str, float], object]
"""Called on the caller's thread with the name of a stage and the share of it that is done."""

Task: TypeAlias = Iterable[float]
"""Does its work as it is iterated, in short steps, and yields the share of the stage each did."""

Result = TypeVar("Result")

MAX_THREADS = 256


class _ProcessState:
    def __init__(self) -> None:
        self.pool: Any = None
        self.blas_lock = threading.Lock()
        self.blas_owner: int | None = None


_state = _ProcessState()
_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)


def _restart_after_fork() -> None:
    global _state
    _state = _ProcessState()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)


def _pool() -> Any:
    if _state.pool is None:
        from concurrent.futures import ThreadPoolExecutor

        _state.pool = ThreadPoolExecutor(MAX_THREADS, "lowdim")  # starts threads on demand
    return _state.pool


def submit(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start a call on another thread, under the caller's limit on threads."""
    future: Future[Result]
    try:
        future = _pool().submit(contextvars.copy_context().run, function, *arguments)
    except RuntimeError:  # the main thread has ended, and Python then starts no more work
        future = Future()
        future.set_result(function(*arguments))
    return future


@contextlib.contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Make `threads` the default meanwhile, so that it reaches readers, writers and inner calls."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def default_threads() -> int:
    """The caller's limit, or else the least of the cores, the container's and OMP_NUM_THREADS."""
    if limit := _limit.get():
        return limit
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() else 0
    return math.ceil(min(cores or 1, container.most_cores(), limit or MAX_THREADS))


@functools.cache
def _find_blas(with_scipy: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas() -> ThreadpoolController:
    """Looked for again once SciPy has loaded a BLAS of its own."""
    return _find_blas("scipy.linalg" in sys.modules)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread, so that its own threads do not fight ours.

    The limit may be process-wide, and limits that overlap are restored wrongly. So one caller at a
    time owns it, and any others take BLAS as they find it.
    """
    state = _state
    if not state.blas_lock.acquire(blocking=False):
        yield
        return
    try:
        state.blas_owner = threading.get_ident()
        with _blas().limit(limits=1):
            yield
    finally:
        state.blas_owner = None
        state.blas_lock.release()


class Workers:
    """The threads and the progress callback of one stage of one call."""

    def __init__(
        self, threads: int | None = None, progress: Progress | None = None, stage: str = ""
    ) -> None:
        self.threads, self._progress, self._stage = threads, progress, stage
        self.watched = progress is not None

    def count(self, seconds: float) -> int:
        """How many threads are worth waking for about this much work."""
        worthwhile = int(seconds / 250e-6)  # waking a thread costs about 100 microseconds
        return min(self.threads or default_threads(), worthwhile) if worthwhile > 1 else 1

    def silent(self) -> "Workers":
        """The same threads, for work that is no part of the reported stage."""
        return Workers(self.threads)

    def during(self, stage: str) -> "Workers":
        """The same threads and callback, for another stage."""
        return Workers(self.threads, self._progress, stage)

    def part(self, start: float, stop: float) -> "Workers":
        """The same threads and callback, for the work from one share of the stage to another."""
        if self._progress is None:
            return self
        return Workers(self.threads, lambda _, share: self.report(start + share * (stop - start)))

    def run(self, tasks: Iterable[Task], threads: int) -> None:
        """Run all tasks. An error or Ctrl-C stops every thread after its current step."""
        if threads == 1 and self._progress is None:
            for task in tasks:
                for _ in task:
                    pass
            return
        queue, lock, stop = iter(tasks), threading.Lock(), threading.Event()
        shares = [0.0] * threads

        def work(index: int) -> None:
            try:
                while not stop.is_set():
                    with lock:
                        task = next(queue, None)
                    if task is None:
                        return
                    for share in task:
                        shares[index] += share
                        if index == 0:
                            self.report(min(sum(shares), 1.0))
                        if stop.is_set():
                            return
            except BaseException:
                stop.set()
                raise

        serial = _state.blas_owner == threading.get_ident()

        def assist(index: int) -> None:
            # MKL and OpenMP builds keep a limit for each thread.
            with _blas().limit(limits=1) if serial else contextlib.nullcontext():
                work(index)

        helpers = [submit(assist, index) for index in range(1, threads)]
        try:
            work(0)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            stop.set()
            wait([helper for helper in helpers if not helper.cancel()])
        self.report(1.0)

    def each(self, function: Callable[[slice], object], parts: list[slice], seconds: float) -> None:
        """Call `function` on every part, where all of them take about `seconds` on one thread."""

        def task(part: slice) -> Task:
            function(part)
            yield 1 / len(parts)

        self.run(map(task, parts), max(1, min(self.count(seconds), len(parts))))

    def report(self, share: float) -> None:
        if self._progress is not None:
            self._progress(self._stage, share)
