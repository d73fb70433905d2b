"""An emulator that keeps its own RAM, with banks and an identity, and a tool on it."""

import threading
import unittest

import heapd
from heapd import Event, Identity, Map, Permission
from private_daemon import PATIENCE, DaemonCase

NES = Identity("nes", "toy", "crc32:00000001", "6502")


class Banks(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect())
        self.ram = bytearray(0x800)
        self.owner = self.machine("game", NES, self.ram)
        self.tool = self.enterContext(heapd.connect()).attach("game")

    def machine(self, name, identity, ram):
        space = self.client.create_space(name, profile=heapd.Profile.CUSTOM, identity=identity)
        bank = space.mirror_bank("ram", ram)
        space.remap(*[Map(address, len(ram), bank) for address in (0, len(ram))])
        return space

    def test_a_tool_reads_and_writes_a_mirrored_bank_by_offset_or_by_address(self):
        bank = self.tool.bank("ram")
        self.assertEqual((bank.size, bank.mirrored, bank.constant), (0x800, True, False))
        self.ram[5] = 7
        self.owner.frame()
        self.assertEqual(bank.read(5, 1) + self.tool.read(0x805, 1), b"\7\7")
        bank.write(6, b"\x08")
        self.owner.take_writes()
        self.assertEqual(self.ram[6], 8)
        result = self.owner.batch(heapd.Read(5, 2, self.owner.bank("ram")))
        self.assertEqual(result.reads, [b"\7\x08"])
        self.assertRaises(heapd.FaultError, bank.read, 0x7FF, 2)
        self.assertRaises(heapd.NotFoundError, self.tool.bank, "vram")

    def test_a_source_is_kept_in_place_until_the_bank_moves(self):
        bank = self.owner.bank("ram")
        self.assertRaises(BufferError, self.ram.clear)
        self.assertRaises(ValueError, bank.move, bytearray(1))
        self.assertRaises(ValueError, bank.move, bytes(0x800))
        bank.move(bytearray(b"\1" * 0x800))
        self.ram.clear()
        self.owner.frame()
        self.assertEqual(self.tool.load(0, "B"), 1)

    def test_banks_are_made_mapped_shared_and_closed(self):
        rom = self.owner.mirror_bank("rom", b"ROM!" * 1024, constant=True)
        vram = self.owner.create_bank("vram", 5000)
        self.owner.remap(Map(0x8000, 4096, rom, permissions=Permission.READ, label="cartridge"),
                         Map(0x10000, 8192, vram), heapd.Unmap(0x10000, 4096),
                         heapd.Protect(0x11000, 4096, Permission.READ))
        self.assertEqual([(m.address, m.permissions, m.label) for m in self.tool.maps()[-2:]],
                         [(0x8000, 1, "cartridge"), (0x11000, 1, "vram")])
        self.assertEqual(self.tool.read(0x8000, 4), b"ROM!")
        other = self.client.create_space("gpu", profile=heapd.Profile.CUSTOM, heap="game")
        shared = other.open_bank("game", "vram")
        shared.write(4096, b"pixel")
        self.assertEqual(self.tool.read(0x11000, 5), b"pixel")
        shared.close()
        self.assertEqual(other.banks(), [])

    def test_an_identity_is_shown_saved_and_checked(self):
        self.assertEqual((self.tool.info().identity, self.client.spaces()[0].identity), (NES, NES))
        saved = self.owner.save()
        self.assertEqual(saved.identity(), NES)
        other = self.machine("other", NES._replace(content="crc32:00000002"), bytearray(0x800))
        self.assertRaises(heapd.MismatchError, other.restore, saved)
        self.assertRaises(ValueError, self.client.create_space, "long", identity=Identity("x" * 99))

    def test_the_owner_can_refuse_a_restore_before_it_changes_anything(self):
        self.owner.on_checkpoint(lambda: b"old", self.fail, lambda state: f"too {state.decode()}")
        saved = self.owner.save()
        self.ram[0] = 9
        self.assertRaisesRegex(heapd.MismatchError, "too old", self.owner.restore, saved)
        self.assertEqual(self.ram[0], 9)

    def test_a_polling_owner_is_told_to_hold_and_announces_its_resets(self):
        pauser = threading.Thread(target=self.tool.pause, args=[PATIENCE])
        pauser.start()
        while pauser.is_alive():
            self.owner.poll_frame()
        self.assertEqual(self.owner.poll_frame(), (True, []))
        self.tool.resume()
        self.assertEqual(self.owner.poll_frame(), (False, []))
        self.owner.announce(Event.RESET)
        self.assertIn(Event.RESET, self.tool.events())
        self.assertEqual(self.tool.info().resets, 1)

    def test_a_save_sees_a_write_when_writes_are_tracked(self):
        self.owner.remap(Map(0x10000, 4096, self.owner.create_bank("vram", 4096)))
        try:
            self.owner.track_writes()
        except heapd.Error as error:
            self.assertEqual(error.name, "unsupported")
            self.skipTest(str(error))
        before = self.owner.save()
        self.owner.write(0x10000, b"new")
        self.assertEqual(self.owner.save(before).peek(0x10000, 3), b"new")

    def test_a_wait_for_an_idle_owner_says_so(self):
        self.owner.frame()
        self.assertRaises(heapd.IdleError, self.tool.pause, PATIENCE)
        self.assertTrue(self.tool.info().idle)


if __name__ == "__main__":
    unittest.main()
