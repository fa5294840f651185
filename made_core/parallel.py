"""Runs independent tasks in threads, or in spawned processes."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
EXIT_WITH_STDIN = "MADE_EXIT_WITH_STDIN"
MAX_THREADS = 8  # more would wait for Python's lock, and each takes memory
_STREAMING_THREADS = 2


def _die_with(parent: int) -> None:
    """A killed build must not leave workers writing into the folder that its rerun uses."""

    def watch() -> None:
        while os.getppid() == started_by:
            time.sleep(0.2)
        os._exit(1)

    # On Windows a launcher stands between the two processes.
    started_by = parent if os.name == "posix" else os.getppid()
    threading.Thread(target=watch, daemon=True).start()


def exit_with_starter() -> None:
    """For programs. A starter that sets `EXIT_WITH_STDIN` holds their standard input open for as long as it lives."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        os._exit(1)

    # On Windows, a thread that waits for input can block the loading of libraries.
    if os.environ.get(EXIT_WITH_STDIN) and os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """For work that NumPy and SciPy do. BLAS gets one thread in each: its own would fight ours for the cores."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        pool = ThreadPoolExecutor(min(cores(), MAX_THREADS))
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)


def streamed_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `in_threads`, for items that are large, or that take much memory to work on. It holds only a few."""
    threads = min(cores(), _STREAMING_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    # Unlike multiprocessing's, this pool does not run the caller's script again in each worker.
    from joblib.externals.loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(count, initializer=_die_with, initargs=(os.getpid(),), env=one_thread)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


class Workers:
    """Processes that serve one `run` after another. They are started when first needed, which takes a second."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: Executor | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, function: Callable[..., Result], tasks: Sequence[tuple[object, ...]]) -> Iterator[Result]:
        """Yields `function(*task)` for each task, in order."""
        if min(self._count, len(tasks)) <= 1:
            yield from (function(*task) for task in tasks)
            return
        self._pool = self._pool or self._stack.enter_context(_processes(self._count))
        futures = [self._pool.submit(function, *task) for task in tasks][::-1]
        while futures:
            yield futures.pop().result()


def run_all(function: Callable[..., Result], tasks: Sequence[tuple[object, ...]], workers: int) -> Iterator[Result]:
    """Yields `function(*task)` for each task, in order."""
    with Workers(min(workers, len(tasks))) as pool:
        yield from pool.run(function, tasks)


def run_here_too(
    function: Callable[..., Result], tasks: Sequence[tuple[object, ...]], workers: int
) -> Iterator[Result]:
    """Like `run_all`, but this process is one of the workers. That saves starting one, which counts in short work."""
    helpers = min(workers, len(tasks)) - 1
    if helpers < 1:
        yield from run_all(function, tasks, 1)
        return
    results: list[Future[Result]] = [Future() for _ in tasks]
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in range(len(tasks)):
        waiting.put(index)

    def do_next(run: Callable[..., Result]) -> None:
        index = waiting.get_nowait()
        try:
            results[index].set_result(run(*tasks[index]))
        except Exception as error:
            results[index].set_exception(error)

    def feed(pool: Executor) -> None:
        with suppress(Empty):
            while True:
                do_next(lambda *task: pool.submit(function, *task).result())

    with _processes(helpers) as pool:
        for _ in range(helpers):
            threading.Thread(target=feed, args=(pool,), daemon=True).start()
        for result in results:
            with suppress(Empty):
                while not result.done():
                    do_next(function)
            yield result.result()
