"""The only owner of threads. There is no pool, so a forked child inherits nothing broken."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
import numpy as np
import threadpoolctl
from joblib.parallel import get_active_backend

Task = TypeVar("Task")
Result = TypeVar("Result")

# A job's cost is a rough count of nanoseconds on one core.
_WORTH_A_THREAD = 500_000
_SHORT = 50_000_000
_POLL_SECONDS = 0.1
# In seconds: how long an assistant waits for work to resume, and how long it leaves a busy core.
_NAP, _SHORTEST_REST, _LONGEST_REST = 1e-4, 2e-3, 0.5
_NOTICEABLE_LOSS = 1e-3


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1)
    backend, configured = get_active_backend()
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if backend.nesting_level and (backend.supports_sharedmem or not allowed):
        return 1  # a joblib worker that was given no share of the cores
    cores = thread_count(configured or -1)  # `cpu_count` heeds affinity and container quotas
    return min(cores, int(allowed)) if allowed.isdecimal() and int(allowed) else cores


class Crew:
    """Runs the parallel steps of one call, and lets Ctrl-C end them."""

    def __init__(self, n_jobs: int | None, verbose: bool = False) -> None:
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.stop = np.zeros(1, np.uint8)  # long kernels watch this
        self._size = 0

    def size(self, cost: float) -> int:
        """The threads that a job of this cost will get."""
        if cost < 2 * _WORTH_A_THREAD:
            return 1
        self._size = self._size or thread_count(self.n_jobs)
        return min(self._size, int(cost // _WORTH_A_THREAD))

    def map(
        self,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        cost: float,
        title: str | None = None,
        may_last: bool = False,
    ) -> list[Result]:
        """`[work(task) for task in tasks]`, with each thread claiming the next task when free.

        A job that `may_last` can take far longer than its cost says.
        """
        n_threads = min(self.size(cost), len(tasks))
        # Only the calling thread hears Ctrl-C, so it stays out of the work of a long job.
        joins_in = cost < _SHORT and not may_last
        shows_progress = self.verbose and title is not None
        if n_threads <= 1 and joins_in and not shows_progress:
            return [work(task) for task in tasks]

        results: dict[int, Result] = {}
        errors: list[BaseException] = []
        unclaimed = iter(range(len(tasks)))

        def serve() -> None:
            try:
                while not self.stop[0] and (index := next(unclaimed, None)) is not None:
                    results[index] = work(tasks[index])
            except BaseException as error:
                errors.append(error)
                self.stop[0] = 1

        helpers = [threading.Thread(target=serve, daemon=True) for _ in range(n_threads - joins_in)]
        with progress_bar(title if shows_progress else None, len(tasks)) as show:
            try:
                for helper in helpers:
                    helper.start()
                if joins_in:
                    serve()
                for helper in helpers:
                    while helper.is_alive():
                        helper.join(_POLL_SECONDS)
                        show(len(results))
            except BaseException:
                self.stop[0] = 1  # the helpers own what they use, and leave by themselves
                raise
            show(len(results))
        if errors:
            raise errors[0]
        return [results[index] for index in range(len(tasks))]


@contextlib.contextmanager
def assistants(assist: Callable[[int], bool], n_workers: int) -> Iterator[None]:
    """Threads that keep calling `assist(worker)`, for workers from 1 on, while the block runs.

    An assistant that loses its core in the middle of a task holds everyone up. So one that finds
    the machine busy rests, for longer each time.
    """
    is_over = threading.Event()

    def serve(worker: int) -> None:
        rest = _SHORTEST_REST
        while not is_over.is_set():
            start, worked = time.perf_counter(), time.thread_time()
            is_wanted = assist(worker)
            elapsed = time.perf_counter() - start
            lost = elapsed - (time.thread_time() - worked)
            if not is_wanted:
                is_over.wait(_NAP)
            elif lost > max(_NOTICEABLE_LOSS, elapsed / 4):
                is_over.wait(rest)
                rest = min(4 * rest, _LONGEST_REST)
            else:
                rest = max(rest - elapsed, _SHORTEST_REST)

    try:
        for worker in range(1, n_workers):
            threading.Thread(target=serve, args=[worker], daemon=True).start()
        yield
    finally:
        is_over.set()


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def matrix_products_alone() -> contextlib.AbstractContextManager[Any]:
    """BLAS starts no threads within this block. They would spin on the cores that ours need."""
    return _libraries().limit(limits=1)


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """A function that gives each thread its own `make()`, the same one every time."""
    made: dict[int, Result] = {}

    def get() -> Result:
        thread = threading.get_ident()
        if thread not in made:
            made[thread] = make()
        return made[thread]

    return get


def in_order(consume: Callable[[Result], None]) -> Callable[[int, Result], None]:
    """A function that any thread calls with a task's number and result.

    `consume` gets the results one at a time, in the order of their numbers.
    """
    waiting: dict[int, Result] = {}
    turn, lock = 0, threading.Lock()

    def deliver(number: int, result: Result) -> None:
        nonlocal turn
        with lock:
            waiting[number] = result
            while turn in waiting:
                consume(waiting.pop(turn))
                turn += 1

    return deliver


def spans(total: int, size: int) -> list[slice]:
    """`range(total)` in pieces of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def even_spans(total: int, most: int, n_threads: int) -> list[slice]:
    """`range(total)` in pieces of at most `most`, as many for each thread. The first is largest."""
    count = min(-(-total // (most * n_threads)) * n_threads, total)
    return [slice(-(-at * total // count), -(-(at + 1) * total // count)) for at in range(count)]


@contextlib.contextmanager
def progress_bar(title: str | None, total: int) -> Iterator[Callable[[int], Any]]:
    if title is None:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), auto_refresh=False) as progress:
        task, next_look = progress.add_task(title, total=total), 0.0

        def show(done: int) -> None:
            nonlocal next_look
            progress.update(task, completed=done)
            if time.monotonic() > next_look:
                progress.refresh()
                next_look = time.monotonic() + _POLL_SECONDS / 2

        yield show
