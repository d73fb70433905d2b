"""Protecting, querying, publishing on a condition, common heaps, sweeps and saved heaps."""

import sys
import unittest

import numpy

import heapd
from heapd import Permission
from private_daemon import DaemonCase, wait_until

PAGES = 5 * 4096


class Blocks(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect())
        self.heap = self.client.open("test", create=True)
        self.other = self.enterContext(heapd.connect()).open("test")

    def test_no_view_of_a_protected_block_can_be_written(self):
        block = self.heap.alloc(PAGES)
        before = self.client.open("test").hold(block.share())
        block.protect()
        for seen in (block, before, self.heap.hold(block.ref), self.other.hold(block.ref)):
            self.assertRaises(ValueError, numpy.asarray(seen).fill, 1)
        block.protect(Permission.READ | Permission.WRITE)
        numpy.asarray(before).fill(2)
        numpy.asarray(self.other.hold(block.ref))[0] = 3
        self.assertEqual(bytes(block.view[:2]), b"\3\2")

    def test_a_block_cannot_be_protected_under_a_writable_array(self):
        block = self.heap.alloc(PAGES)
        with self.heap.hold(block.share()) as held:
            array = numpy.asarray(held)
        self.assertRaises(BufferError, block.protect)
        array.fill(1)

    def test_a_query_finds_the_block_of_any_view_or_array(self):
        block = self.heap.alloc(100)
        ref = block.publish("name")
        block.protect()
        for memory in (block, block.view[40:], numpy.asarray(block)[99::-2]):
            info = self.heap.query(memory)
            self.assertEqual((info.ref, info.requested, info.name, info.permissions),
                             (ref, 100, "name", Permission.READ))
        self.assertEqual(self.heap.query(info.start + 99), info)
        self.assertRaises(heapd.Error, self.heap.query, b"elsewhere")
        self.assertRaises(TypeError, self.heap.query, "text")

    def test_a_publish_with_an_expectation_keeps_the_block_if_it_fails(self):
        first = self.heap.alloc(8).publish("root", expected=0)
        with self.other.alloc(8) as block:
            self.assertRaises(heapd.MismatchError, block.publish, "root", expected=0)
            self.assertEqual(self.heap.names(), {"root": first})
            self.assertEqual(block.publish("root", expected=first), self.heap.names()["root"])

    def test_a_common_heap_keeps_what_was_shared_but_no_array_of_a_killed_process(self):
        heap = self.client.open("common", create=True, common=True)
        self.assertEqual((heap.common, self.heap.common), (True, False))
        victim = self.start(sys.executable, "-c", """if True:
            import heapd
            heap = heapd.connect().open("common")
            array, kept = heap.array(5), heap.alloc(8)
            print(kept.share(), flush=True)
            input()""")
        ref = int(victim.stdout.readline())
        victim.kill()
        wait_until(lambda: heap.snapshot().live_blocks == 1)
        self.assertEqual(heap.hold(ref).size, 8)

    def test_a_sweep_can_be_tried_and_must_be_forced_beside_names(self):
        with heapd.connect() as client:
            client.open("test").alloc(8).share()
        self.heap.alloc(8).publish("name")
        self.assertRaisesRegex(heapd.Error, "name", self.heap.sweep)
        wait_until(lambda: self.heap.sweep(force=True, dry_run=True).blocks == 1)
        self.assertEqual(self.heap.sweep(3600, force=True), (0, 0))
        self.assertEqual(self.heap.sweep(force=True).blocks, 1)

    def test_a_client_can_be_given_a_quota_and_be_ended(self):
        with heapd.connect() as other:
            number = other.status().client_id
            self.client.set_quota(number, 1 << 20)
            self.assertEqual(other.status().quota, 1 << 20)
            self.client.end_client(number)
            self.assertRaisesRegex(heapd.EndedError, "the daemon ended this client", other.status)

    def test_a_saved_heap_comes_back_with_its_refs_and_names(self):
        block = self.heap.alloc(5)
        block.view[:] = b"hello"
        ref = block.publish("greeting")
        self.heap.save(self.folder / "saved")
        with self.client.load("copy", self.folder / "saved").lookup("greeting") as loaded:
            self.assertEqual((loaded.ref, bytes(loaded.view)), (ref, b"hello"))
        (self.folder / "saved").write_bytes(b"damaged" * 100)
        self.assertRaises(heapd.FormatError, self.client.load, "bad", self.folder / "saved")


if __name__ == "__main__":
    unittest.main()
