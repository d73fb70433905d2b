"""The Python module's clients, heaps, blocks and names."""

import select
import unittest

import numpy

import heapd
from private_daemon import PATIENCE, DaemonCase, wait_until


class Heaps(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect(self.socket_path, label="first"))
        self.heap = self.client.open("test", create=True)
        self.other = self.enterContext(heapd.connect()).open("test")

    def live_blocks(self):
        return self.other.snapshot().live_blocks

    def test_two_clients_see_one_array(self):
        block = self.heap.alloc(4000)
        ours = numpy.frombuffer(block.view, numpy.uint32)
        ours[:] = numpy.arange(1000)
        with self.other.hold(block.share()) as held:
            theirs = numpy.frombuffer(held.view, numpy.uint32)
            self.assertEqual(theirs.sum(), 499500)
            theirs[7] = 70
        self.assertEqual(ours[7], 70)

    def test_a_private_block_ends_with_its_object_and_a_shared_one_does_not(self):
        with self.heap.alloc(10):
            self.assertEqual(self.live_blocks(), 1)
        self.heap.alloc(10)
        self.assertEqual(self.live_blocks(), 0)
        ref = self.heap.alloc(10).share()
        self.assertEqual(self.live_blocks(), 1)
        self.other.free_ref(ref)
        self.assertEqual(self.live_blocks(), 0)
        self.assertRaises(heapd.StaleError, self.other.hold, ref)

    def test_free_of_a_block_that_another_freed_spares_its_successor(self):
        block = self.heap.alloc(10)
        self.other.free_ref(block.share())
        successors = [self.heap.alloc(10) for _ in range(100)]
        self.assertRaises(heapd.StaleError, block.free)
        self.assertRaises(heapd.StaleError, block.resize, 1000)
        self.assertRaises(heapd.StaleError, block.publish, "name")
        self.assertEqual(self.live_blocks(), len(successors))

    def test_blocks_can_be_zeroed_and_aligned(self):
        for alignment in (0, 4096):
            with self.heap.alloc(5000, alignment=alignment) as block:
                block.view[:] = b"\xff" * 5000
            with self.heap.alloc(5000, zero=True, alignment=alignment) as block:
                self.assertEqual(block.view, bytes(5000))
                self.assertEqual(numpy.asarray(block.view).ctypes.data % (alignment or 16), 0)

    def test_resize_keeps_the_bytes_and_waits_for_arrays_to_go(self):
        block = self.heap.alloc(5)
        block.view[:] = b"hello"
        array = numpy.asarray(block.view)
        self.assertRaises(BufferError, block.resize, 100000)
        del array
        block.resize(100000)
        self.assertEqual((block.size, block.view[:5]), (100000, b"hello"))

    def test_a_refusal_is_an_exception_with_the_figures(self):
        with self.assertRaisesRegex(heapd.QuotaError, "64") as caught:
            self.heap.alloc(65 << 20)
        self.assertEqual(caught.exception.name, "quota")
        self.assertRaises(heapd.NotFoundError, self.client.open, "absent")
        self.assertRaises(heapd.ExistsError, self.client.open, "test", create=True, exclusive=True)
        with self.assertRaises(heapd.Error) as caught:
            heapd.connect(f"{self.folder}/absent.sock")
        self.assertEqual(caught.exception.name, "no_daemon")

    def test_a_name_gives_the_latest_block_and_wakes_a_watch(self):
        watch = self.other.watch("latest")
        self.assertFalse(watch.wait(0))
        for word in (b"one", b"two"):
            with self.heap.alloc(3) as block:
                block.view[:] = word
                ref = block.publish("latest")
            self.assertEqual(select.select([watch], [], [], PATIENCE)[0], [watch])
            self.assertTrue(watch.wait(0))
            with self.other.lookup("latest") as frame:
                self.assertEqual((frame.view, frame.ref), (word, ref))
        self.assertEqual(self.other.names(), {"latest": ref})
        self.heap.unpublish("latest")
        self.assertEqual(self.live_blocks(), 0)

    def test_a_snapshot_covers_the_heap(self):
        blocks = [self.heap.alloc(24) for _ in range(3000)]
        snapshot = self.heap.snapshot()
        live = [b for b in snapshot.blocks if b.state == heapd.BlockState.LIVE]
        self.assertEqual([b.requested for b in live], [24] * len(blocks))
        self.assertEqual(snapshot.blocks[-1].offset + snapshot.blocks[-1].size, snapshot.committed)
        self.heap.trim()
        self.heap.validate()

    def test_closing_a_client_closes_all_that_came_from_it(self):
        block = self.heap.alloc(10)
        status = self.client.status()
        self.assertEqual((status.quota, status.daemon_pid), (64 << 20, self.daemon.pid))
        self.client.close()
        self.assertTrue(self.heap.closed and block.closed)
        wait_until(lambda: self.live_blocks() == 0)


if __name__ == "__main__":
    unittest.main()
