"""Misuse of the Python module gives an exception or the right answer, and never a crash."""

import copy
import gc
import inspect
import os
import subprocess
import sys
import threading
import unittest

import numpy

import heapd
from private_daemon import PATIENCE, DaemonCase, wait_until

DATA = 0x08000000
# For each required parameter of any public method, by its name.
ARGUMENTS = {"name": "test", "path": "/nonexistent/file", "address": DATA, "data": b"x", "size": 4,
             "ref": 1, "value": 1, "budget": 1 << 20, "operation": 3, "shape": 1, "memory": 0,
             "client_id": 0, "quota": 0, "message": b"x", "queue": "test", "subscriber": 1,
             "other_space": "game", "source": bytearray(8), "event": 32}
# These need nothing of the library.
NEVER_REFUSED = {"close", "closed", "size", "ref", "read_only", "read_file", "on_checkpoint",
                 "common"}


class Safety(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect())
        self.heap = self.client.open("test", create=True)
        self.observer = self.enterContext(heapd.connect()).open("test")

    def live_blocks(self):
        return self.observer.snapshot().live_blocks

    def one_of_each(self):
        space = self.client.create_space("game", data=(DATA, 4096))
        queue = self.heap.queue("queue")
        return [self.client, self.heap, self.heap.alloc(8), self.heap.watch(), space, queue,
                queue.subscribe(), space.rewind(1 << 20), space.save()]

    def assert_all_calls_raise(self, error, handles):
        known = dict(ARGUMENTS, checkpoint=handles[-1])
        for handle in handles:
            for name in set(dir(type(handle))) - NEVER_REFUSED:
                if name.startswith("_"):
                    continue
                with self.assertRaises(error, msg=f"{type(handle).__name__}.{name}"):
                    method = getattr(handle, name)
                    required = [p.name for p in inspect.signature(method).parameters.values()
                                if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
                    result = method(*[known[parameter] for parameter in required])
                    if name == "paused":
                        result.__enter__()
                    if inspect.iscoroutine(result):
                        result.send(None)

    def test_every_call_after_a_close_is_refused(self):
        handles = self.one_of_each()
        self.client.close()
        handles[-1].close()
        self.assert_all_calls_raise(heapd.ClosedError, handles)

    def test_a_forked_child_is_refused_and_harms_nothing(self):
        handles = self.one_of_each()
        array = numpy.asarray(handles[2].view)
        array[:] = 7
        child = os.fork()
        if child == 0:
            try:
                self.assert_all_calls_raise(heapd.ForkedError, handles)
                for handle in handles:
                    handle.close()
                self.assertEqual(array.sum(), 56)
                heapd.connect().open("test").alloc(1).close()
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.live_blocks(), 1)
        handles[2].free()

    def test_a_view_is_released_with_its_block(self):
        with self.heap.alloc(8) as block:
            view = block.view
        self.assertRaises(ValueError, view.tobytes)
        self.assertEqual(self.live_blocks(), 0)

    def test_whatever_is_made_from_a_view_keeps_its_memory(self):
        for derive in (numpy.asarray, memoryview, lambda view: view[0:], lambda v: v.cast("b"),
                       lambda view: numpy.frombuffer(view, numpy.uint8)[::1],
                       lambda view: numpy.ndarray(len(view), numpy.uint8, view)):
            with heapd.connect() as client:
                block = client.open("test").alloc(100000)
                derived = derive(block.view)
                derived[99999] = 5
                block.free()
            del client, block
            gc.collect()
            derived[0] = 6
            self.assertEqual((derived[0], derived[99999], self.live_blocks()), (6, 5, 1))
            del derived
            wait_until(lambda: self.live_blocks() == 0)

    def test_an_array_keeps_its_memory_however_its_block_leaves(self):
        def replace(block):
            block.publish("name")
            self.heap.alloc(64).publish("name")

        def unpublish(block):
            block.publish("name")
            self.observer.unpublish("name")

        for leave in (replace, unpublish, lambda block: (block.share(), block.free()),
                      lambda block: self.observer.free_ref(block.share()),
                      lambda block: self.heap.free_ref(block.share())):
            for shared_first in (False, True):
                with self.heap.alloc(64) as block:
                    if shared_first:
                        block.share()
                    array = numpy.asarray(block)
                    leave(block)
                others = [heap.alloc(64, zero=True) for heap in (self.heap, self.observer)
                          for _ in range(300)]
                array[:] = 255
                self.assertFalse(any(any(other.view) for other in others))
                self.assertEqual(self.live_blocks() - len(self.heap.names()), len(others) + 1)
                del array, others

    def test_a_block_that_another_has_freed_gives_no_view(self):
        block = self.heap.alloc(64)
        self.observer.free_ref(block.share())
        self.assertRaises(heapd.StaleError, getattr, block, "view")

    def test_an_array_that_a_forked_child_has_keeps_its_memory_until_the_child_ends(self):
        array = numpy.asarray(self.heap.alloc(64))
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            os.close(writer)
            os._exit(len(os.read(reader, 1)))
        del array
        self.assertEqual(self.live_blocks(), 1)
        os.close(writer)
        os.close(reader)
        os.waitpid(child, 0)
        wait_until(lambda: self.live_blocks() == 0)

    def test_a_finalizer_in_a_cycle_can_still_use_its_view(self):
        seen = []

        class Cycle:
            def __del__(self):
                seen.append(bytes(self.slice))

        cycle = Cycle()
        cycle.itself = cycle
        with heapd.connect() as client:
            cycle.slice = client.open("test").alloc(3, zero=True).view[:]
        del cycle, client
        gc.collect()
        self.assertEqual(seen, [bytes(3)])
        wait_until(lambda: self.live_blocks() == 0)

    def test_arrays_outlive_their_space_their_heap_and_the_daemon(self):
        space = self.client.create_space("game", data=(DATA, 4096))
        self.observer.close()
        arrays = [numpy.asarray(space.view(DATA, 4096)), numpy.asarray(self.heap.alloc(4096).view)]
        self.client.destroy_space("game")
        self.client.destroy("test")
        self.stop_daemon()
        self.client.close()
        for array in arrays:
            array[:] = 1
            self.assertEqual(array.sum(), 4096)

    def test_a_read_only_heap_gives_read_only_views(self):
        ref = self.heap.alloc(8).share()
        with heapd.connect() as client:
            heap = client.open("test", read_only=True)
            view = heap.hold(ref).view
            self.assertRaises(TypeError, view.__setitem__, 0, 1)
            self.assertRaises(ValueError, numpy.asarray(view).fill, 1)
            self.assertRaises(heapd.DeniedError, heap.alloc, 8)

    def test_arguments_are_never_cut_short(self):
        space = self.client.create_space("game", data=(DATA, 4096))
        for size in (-1, 2**64 + 8):
            self.assertRaises(OverflowError, self.heap.alloc, size)
        self.assertRaises(OverflowError, space.read, 2**32 + DATA, 4)
        self.assertRaises(ValueError, self.client.open, "test\0more")
        self.assertRaises(TypeError, space.write, DATA, 4)
        self.assertRaises(TypeError, space.restore, self.heap)
        self.assertRaises(TypeError, space.batch, (DATA, 4))
        self.assertRaises(TypeError, copy.copy, self.heap)

    def test_a_close_ends_the_calls_of_other_threads(self):
        def work(action):
            try:
                action()
                started.release()
                while True:
                    action()
            except heapd.ClosedError:
                ended.append(action)

        for _ in range(10):
            client = heapd.connect()
            heap = client.open("test")
            space = client.create_space("game", data=(DATA, 4096), unique=True)
            watch = heap.watch()
            actions = [lambda: heap.alloc(5000).share() and heap.names(), heap.snapshot,
                       lambda: space.read(DATA, 4096), space.frame, lambda: watch.wait(0.001)]
            started, ended = threading.Semaphore(0), []
            threads = [threading.Thread(target=work, args=[action]) for action in actions]
            for thread in threads:
                thread.start()
            for thread in threads:
                self.assertTrue(started.acquire(timeout=PATIENCE))
            client.close()
            for thread in threads:
                thread.join(PATIENCE)
            self.assertCountEqual(ended, actions)

    def test_a_close_ends_an_endless_wait(self):
        watch = self.heap.watch()
        threading.Timer(0.02, self.client.close).start()
        self.assertRaises(heapd.ClosedError, watch.wait)

    def test_the_interpreter_exits_cleanly_with_everything_open(self):
        program = """if True:
            import heapd, threading
            heap = heapd.connect().open("test")
            view = heap.alloc(1 << 20).view[:]
            def scribble():
                while True:
                    view[:] = bytes(1 << 20)
            threading.Thread(target=scribble, daemon=True).start()
            threading.Thread(target=heap.watch().wait, daemon=True).start()"""
        result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


if __name__ == "__main__":
    unittest.main()
