"""Arrays travel between processes by ref, and last exactly as long as someone has them."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import unittest
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy

import heapd
from private_daemon import PATIENCE, DaemonCase, wait_until

FORK = multiprocessing.get_context("fork")


def filled(value, size=1000):
    array = heapd.connect().open("test", create=True).array(size, "i4")
    array[:] = value
    return array


def double(array):
    array *= 2
    return array[::2]


def put_twice(queue):
    array = filled(7)
    queue.put(array)
    queue.put(array)


def keep_and_wait(connection):
    kept = [connection.recv(), filled(1), ForkingPickler.dumps(filled(2))]
    connection.send(len(kept))
    signal.pause()


def travelled(array):
    return pickle.loads(ForkingPickler.dumps(array))


class Arrays(DaemonCase):
    def heap(self):
        return self.enterContext(heapd.connect()).open("test", create=True)

    def test_a_pool_takes_and_returns_arrays_under_each_start_method(self):
        heap = self.heap()
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                made = pool.map(filled, range(3))
                half = pool.apply(double, [made[2]])
            self.assertEqual([array[-1] for array in made], [0, 1, 4])
            self.assertTrue(numpy.shares_memory(half, made[2]))
            self.assertEqual(heap.snapshot().live_blocks, 3)
            del made
            wait_until(lambda: heap.snapshot().live_blocks == 1)
            del half
            self.assertEqual(heap.snapshot().live_blocks, 0)

    def test_arrays_wait_for_a_receiver_after_their_sender_has_exited(self):
        queue = FORK.Queue()
        sender = FORK.Process(target=put_twice, args=[queue])
        sender.start()
        sender.join()
        for _ in range(2):
            self.assertEqual(queue.get(timeout=PATIENCE).sum(), 7000)
        wait_until(lambda: self.ask("ls")["heaps"] == [])

    def test_a_kill_frees_what_was_made_received_or_on_its_way(self):
        heap = self.heap()
        ours, theirs = FORK.Pipe()
        victim = FORK.Process(target=keep_and_wait, args=[theirs])
        victim.start()
        ours.send(heap.array(10))
        self.assertEqual((ours.recv(), heap.snapshot().live_blocks), (3, 3))
        victim.kill()
        victim.join()
        wait_until(lambda: heap.snapshot().live_blocks == 0)

    def test_any_slice_and_dtype_arrives_as_it_was_in_the_same_memory(self):
        whole = self.heap().array((6, 4), [("x", ">f4"), ("name", "S3")])
        whole["x"] = numpy.arange(24).reshape(6, 4)
        locked = whole[1:]
        locked.flags.writeable = False
        for part in (whole, whole.T, whole[::-2, 1:], whole["x"], whole[2, 3, ...], locked):
            self.assertEqual(travelled(part).__array_interface__, part.__array_interface__)
        self.assertEqual(travelled(whole[6:]).shape, (0, 4))

    def test_other_arrays_and_other_picklers_copy(self):
        array = self.heap().array(4)
        for copy in (pickle.loads(pickle.dumps(array)), travelled(array + 0)):
            self.assertEqual(copy.tolist(), [0] * 4)
            self.assertFalse(numpy.shares_memory(copy, array))

    def test_an_array_starts_as_zeros_in_memory_that_was_used(self):
        heap = self.heap()
        for _ in range(3):
            array = heap.array(100, "u1")
            self.assertFalse(array.any())
            array[:] = 1
            del array

    def test_what_cannot_be_shared_is_refused(self):
        heap = self.heap()
        self.assertRaises(TypeError, heap.array, 3, object)
        self.assertRaises(TypeError, heap.array, 2.5)
        self.assertRaises(ValueError, heap.array, (-2, -2))
        self.assertRaises(heapd.QuotaError, heap.array, 1 << 27)
        self.assertEqual(heap.array((0, 3)).shape, (0, 3))

    def test_the_example_draws_the_set(self):
        example = Path(os.environ["HEAPD_SOURCE_DIR"], "examples/pool.py")
        rows = subprocess.check_output([sys.executable, example], text=True).splitlines()
        self.assertEqual((len(rows), rows[11][50], rows[0][0]), (22, "#", " "))
        wait_until(lambda: self.ask("ls")["heaps"] == [])


if __name__ == "__main__":
    unittest.main()
