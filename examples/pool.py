"""Workers of a Pool render tiles of the Mandelbrot set, and return them without a copy.

    heapctl run -- python3 examples/pool.py [fork|spawn|forkserver]
"""

import functools
import multiprocessing
import sys

import numpy
from numpy.typing import NDArray

import heapd

TILES, ROWS, COLUMNS, STEPS = 8, 32, 384, 40


@functools.cache
def tiles_heap() -> heapd.Heap:
    """Each worker connects once."""
    return heapd.connect().open("tiles", create=True)


def render(number: int) -> NDArray[numpy.uint8]:
    rows = numpy.arange(number * ROWS, (number + 1) * ROWS) / (TILES * ROWS)
    points = numpy.linspace(-2, 1, COLUMNS) + 1j * (2 * rows[:, None] - 1)
    values = numpy.zeros_like(points)
    tile: NDArray[numpy.uint8] = tiles_heap().array((ROWS, COLUMNS), numpy.uint8)
    for _ in range(STEPS):
        inside = abs(values) <= 2
        values[inside] = values[inside] ** 2 + points[inside]
        tile += inside
    return tile


def main() -> None:
    context = multiprocessing.get_context(sys.argv[1] if len(sys.argv) > 1 else None)
    with context.Pool(2) as pool:
        tiles = pool.map(render, range(TILES))
    # The workers have gone. The tiles stay for as long as this process has them.
    for row in numpy.concatenate(tiles)[::12, ::5]:
        print("".join(" .:+#"[steps * 4 // STEPS] for steps in row.tolist()))


if __name__ == "__main__":
    main()
