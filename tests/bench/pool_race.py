"""Times a Pool whose workers return arrays, through heapd and through shared_memory.

    pool_race.py BYTES TASKS

Prints the median seconds for a task each way. In both, a worker makes an array and fills it, and
the parent reads all of it and lets it go.
"""

import functools
import multiprocessing
import statistics
import sys
import time
from multiprocessing import resource_tracker, shared_memory
from typing import Any, Callable

import numpy

import heapd

ROUNDS = 7
WORKERS = 2
# Tasks that are under way at once. As in a real pipeline, results are used as they come.
WINDOW = 4


@functools.cache
def workers_heap() -> heapd.Heap:
    return heapd.connect().open("pool")


def make_in_heap(size: int) -> Any:
    array = workers_heap().array(size // 8, numpy.int64)
    array[:] = 1
    return array


def use_from_heap(array: Any, size: int) -> int:
    return int(array.sum())


def make_in_segment(size: int) -> str:
    segment = shared_memory.SharedMemory(create=True, size=size)
    numpy.frombuffer(segment.buf, numpy.int64)[:] = 1
    segment.close()
    return segment.name


def use_from_segment(name: str, size: int) -> int:
    segment = shared_memory.SharedMemory(name)
    total = int(numpy.frombuffer(segment.buf, numpy.int64).sum())
    segment.close()
    segment.unlink()
    return total


def task_time(pool: Any, make: Callable[[int], Any], use: Callable[[Any, int], int], size: int,
              tasks: int) -> float:
    start = time.perf_counter()
    pending = [pool.apply_async(make, [size]) for _ in range(WINDOW)]
    for done in range(tasks):
        if use(pending.pop(0).get(), size) != size // 8:
            sys.exit("a result is wrong")
        if done + WINDOW < tasks:
            pending.append(pool.apply_async(make, [size]))
    return (time.perf_counter() - start) / tasks


def main() -> None:
    size, tasks = map(int, sys.argv[1:])
    resource_tracker.ensure_running()  # or each worker would start its own
    with heapd.connect() as client, client.open("pool", create=True):
        with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
            rounds = [(task_time(pool, make_in_heap, use_from_heap, size, tasks),
                       task_time(pool, make_in_segment, use_from_segment, size, tasks))
                      for _ in range(ROUNDS)]
    print(*map(statistics.median, zip(*rounds)))


if __name__ == "__main__":
    main()
