"""The Python module's spaces, with an emulator in one thread and a tool in another."""

import os
import struct
import threading
import time
import unittest

import numpy

import heapd
from private_daemon import PATIENCE, DaemonCase, wait_until

TEXT, DATA = 0x00100000, 0x08000000


class SpaceCase(DaemonCase):
    def setUp(self):
        super().setUp()
        self.owner = self.enterContext(heapd.connect()).create_space(
            "game", text=(TEXT, 4096), data=(DATA, 4096))
        self.client = self.enterContext(heapd.connect())
        self.tool = self.client.attach("game")


class StillGuest(SpaceCase):
    def test_a_tool_sees_the_owners_memory_and_map(self):
        answer = self.owner.control(heapd.Operation.ALLOC, 0, 0x2000, 3)
        self.assertEqual(answer, (0, DATA + 0x1000, False))
        self.owner.store(answer.value, -1.5, "f")
        self.assertEqual(self.tool.load(answer.value, "f"), -1.5)
        self.assertEqual(self.tool.query(DATA), (0, DATA, 0x3000, 3, 5, 0))
        self.assertEqual(self.tool.maps()[0], (TEXT, 4096, 5, 4, "text"))
        self.assertIn(heapd.Event.MAP, self.tool.events())
        self.assertEqual([(s.name, s.owner_pid) for s in self.client.spaces()],
                         [("game", os.getpid())])

    def test_guest_permissions_bind_writes_but_not_patches(self):
        self.assertRaises(heapd.FaultError, self.tool.write, TEXT, b"code")
        self.assertRaises(heapd.FaultError, self.tool.read, 0, 0xFFFFFFFF)
        self.tool.patch(TEXT + 8, b"code")
        self.assertEqual(self.owner.peek(TEXT + 8, 4), b"code")
        self.assertTrue(any(start <= TEXT + 8 and TEXT + 12 <= start + size
                            for start, size in self.owner.frame()))
        self.assertEqual(self.owner.frame(), [])

    def test_a_view_is_live_and_only_the_owners_is_writable(self):
        seen = numpy.frombuffer(self.tool.view(DATA, 4096), numpy.uint32)
        numpy.frombuffer(self.owner.view(DATA, 4096), numpy.uint32)[3] = 42
        self.assertEqual(seen[3], 42)
        self.assertFalse(seen.flags.writeable)
        self.assertRaises(heapd.FaultError, self.tool.view, DATA, 4097)

    def test_a_wait_for_a_frame_that_never_ends_runs_out(self):
        self.assertRaises(TimeoutError, self.tool.wait_frame, 0.01)
        self.assertRaises(heapd.TimedOutError, self.tool.batch, heapd.Write(DATA, b"x"), timeout=0)
        self.owner.frame()
        self.assertEqual(self.owner.read(DATA, 1), b"\0")

    def test_a_checkpoint_goes_through_a_file_with_its_blob(self):
        path, restored = f"{self.folder}/saved", []
        self.owner.on_checkpoint(lambda: b"registers", restored.append)
        self.owner.write(DATA, b"then")
        self.owner.save().write_file(path)
        self.owner.write(DATA, b"now!")
        with heapd.Checkpoint.read_file(path) as checkpoint:
            self.assertEqual((checkpoint.peek(DATA, 4), checkpoint.blob()), (b"then", b"registers"))
            self.assertEqual(checkpoint.maps(), self.owner.maps())
            self.assertEqual(self.owner.save(checkpoint).info().stored, 4096)
            self.owner.restore(checkpoint)
        self.assertEqual((self.owner.read(DATA, 4), restored), (b"then", [b"registers"]))
        os.truncate(path, 40)
        self.assertRaises(heapd.FormatError, heapd.Checkpoint.read_file, path)

    def test_an_exception_in_a_hook_reaches_the_caller(self):
        self.owner.on_checkpoint(lambda: 1 / 0, print)
        self.assertRaises(ZeroDivisionError, self.owner.save)

    def test_a_hook_cannot_wait_for_its_own_frame_point(self):
        ring = self.owner.rewind(1 << 20)
        for call in (ring.restore, self.owner.save, self.owner.frame):
            self.owner.on_checkpoint(call, print)
            self.assertRaisesRegex(heapd.Error, "hook", ring.push)

    def test_a_close_ends_a_step_that_gets_no_frames(self):
        threading.Timer(0.02, self.tool.close).start()
        self.assertRaises(heapd.ClosedError, self.tool.step)


class RunningGuest(SpaceCase):
    """The game keeps two counters, which are equal at the end of each frame."""

    def setUp(self):
        super().setUp()
        self.running, self.frame_time = True, 0
        emulator = threading.Thread(target=self.emulate, daemon=True)
        emulator.start()
        self.addCleanup(emulator.join, PATIENCE)
        self.addCleanup(self.tool.close)
        self.addCleanup(setattr, self, "running", False)

    def emulate(self):
        while self.running:
            for address in (DATA, DATA + 4):
                self.owner.store(address, self.owner.load(address) + 1)
            time.sleep(self.frame_time)
            self.owner.frame()

    def test_a_batch_reads_from_one_frame(self):
        for _ in range(50):
            frame, (left, right) = self.tool.batch(heapd.Read(DATA, 4), heapd.Read(DATA + 4, 4))
            self.assertEqual((left, right), (struct.pack("<I", frame),) * 2)

    def test_a_batch_with_a_wrong_expectation_writes_nothing(self):
        write = heapd.Write(DATA + 8, b"new")
        with self.assertRaises(heapd.MismatchError):
            self.tool.batch(write, heapd.Expect(DATA + 8, b"old"))
        self.assertEqual(self.tool.read(DATA + 8, 3), bytes(3))
        self.tool.batch(heapd.Expect(DATA + 8, bytes(3)), write)
        self.assertEqual(self.tool.read(DATA + 8, 3), b"new")

    def test_a_paused_guest_steps_and_rewinds(self):
        ring = self.tool.rewind(1 << 20)
        with self.tool.paused():
            start = self.tool.load(DATA)
            for _ in range(3):
                ring.push()
                self.tool.step(2)
            self.assertEqual(self.tool.load(DATA), start + 6)
            ring.restore(1)
            self.assertEqual((self.tool.load(DATA), ring.count), (start + 2, 2))
        self.tool.wait_frame(PATIENCE)
        self.assertGreater(self.tool.load(DATA), start + 2)

    def test_a_step_over_slow_frames_is_exact(self):
        with self.tool.paused():
            start, self.frame_time = self.tool.load(DATA), 0.13
            self.tool.step(3)
            self.assertEqual(self.tool.batch(heapd.Read(DATA, 4)).frame, start + 3)

    def test_an_inner_pause_leaves_the_outer_one(self):
        self.tool.pause()
        with self.tool.paused():
            pass
        self.assertTrue(self.tool.info().paused)

    def test_a_pause_ends_at_close_although_an_array_lives_on(self):
        counter = numpy.frombuffer(self.tool.view(DATA, 4), numpy.uint32)
        self.tool.pause()
        paused_at = int(counter[0])
        self.client.close()
        wait_until(lambda: counter[0] > paused_at)


if __name__ == "__main__":
    unittest.main()
