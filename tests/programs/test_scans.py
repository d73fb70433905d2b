"""guest scan, against a model and on the files that it keeps."""

import os
import random
import struct
import unittest
from pathlib import Path

from guest_case import DATA, FORMATS, HEAP, TEXT, SpaceTest

SIZE = 8192
# What to type, and which values pass it.
FIRST_SCANS = {
    "2": lambda now: now == 2,
    "1..2": lambda now: 1 <= now <= 2,
    "2..": lambda now: now >= 2,
    ">2": lambda now: now > 2,
    ">=2": lambda now: now >= 2,
    "<2": lambda now: now < 2,
    "'<= 1'": lambda now: now <= 1,
    "0": lambda now: now == 0,
    "any": lambda now: True,
}


def comparisons(code):
    def moved(now, old, change):
        if code in "fd":
            return abs(now - old - change) < 1e-6
        return (now - old - change) % 256 ** struct.calcsize(code) == 0

    return {"more": lambda now, old: now > old, "less": lambda now, old: now < old,
            "changed": lambda now, old: now != old, "unchanged": lambda now, old: now == old,
            "more --by 1": lambda now, old: moved(now, old, 1),
            "less --by 2": lambda now, old: moved(now, old, -2),
            "changed --by -1": lambda now, old: moved(now, old, -1),
            "changed --by 1": lambda now, old: moved(now, old, 1) or moved(now, old, -1),
            "1..2 --narrow": lambda now, old: 1 <= now <= 2}


class Scans(SpaceTest):
    def addresses(self, line):
        return [match["address"] for match in self.ok(f"scan s {line}")["matches"]]

    def compare_with_model(self, rng, name, layout, alignment):
        size = struct.calcsize(layout)
        choices = [0, 1, 2, 3, 256 ** size - 1 if name[0] == "u" else -3]

        def refill():
            """Writes values at some offset, densely or not, and returns all that a scan sees."""
            values = rng.choices(choices, [rng.choice([1, 50]), 1, 1, 1, 1], k=SIZE // size)
            memory = bytes(phase) + struct.pack(f"{layout[0]}{len(values)}{layout[1]}", *values)
            self.ok(f"write s {DATA} {memory[:SIZE].hex()}")
            return {at: struct.unpack_from(layout, memory, at)[0]
                    for at in range(0, SIZE - size + 1, alignment)}

        def check(line):
            answer = self.ok(f"scan s {line} --limit 40")
            self.assertEqual(
                (answer["count"], [match["address"] - DATA for match in answer["matches"]]),
                (len(kept), list(kept)[:40]), f"{line}, as {name} aligned to {alignment}")

        phase = rng.randrange(0, size, alignment)
        tests = comparisons(layout[1])
        for first, then in zip(FIRST_SCANS, rng.sample(sorted(tests), len(tests))):
            kept = {at: now for at, now in refill().items() if FIRST_SCANS[first](now)}
            check(f"{first} --type {name} --align {alignment} --in {DATA}..{DATA + SIZE - 1}")
            kept = {at: now for at, now in refill().items()
                    if at in kept and tests[then](now, kept[at])}
            check(then)

    def test_scans_agree_with_a_model_for_every_type(self):
        seed = int(os.environ.get("HEAPD_SEED", "1"), 0)
        print("seed", seed)
        rng = random.Random(seed)
        self.ok("control s 3 0 0 4K 3")
        for name, code in FORMATS.items():
            # Halves of floats make values whose equality differs from that of their bits.
            least = struct.calcsize(code) if name[0] == "f" else 1
            self.compare_with_model(rng, name, "<" + code, rng.choice([least, 128]))
            self.compare_with_model(rng, name + "be", ">" + code, least)

    def test_floats_are_found_at_any_alignment_and_despite_rounding(self):
        self.ok(f"write s {DATA + 3} 100.3 --type f32be")
        self.assertEqual(self.ok("scan s 100..101 --type f32be --align 1")["matches"],
                         [dict(address=DATA + 3, value=100.3)])
        self.ok(f"write s {DATA + 3} 100.2 --type f32be")
        self.assertEqual(self.addresses("less --by 0.1"), [DATA + 3])
        self.assertEqual(self.addresses("less --by 0.1"), [])

    def test_texts_and_patterns_are_found_across_pages_and_narrowed(self):
        self.ok("control s 3 0 0 4K 3")
        for at in (DATA + 1, HEAP - 2):
            self.ok(f"write s {at} " + "Zoë!".encode().hex())
        self.ok(f"write s {DATA + 33} " + "Zoë".encode("utf-16be").hex())
        self.assertEqual(self.addresses("Zoë --type utf16be"), [DATA + 33])
        self.assertEqual(self.addresses("'5? ?? c3 ? 21' --type bytes"), [DATA + 1, HEAP - 2])
        self.assertEqual(self.addresses("Zoë! --type text"), [DATA + 1, HEAP - 2])
        self.assertEqual(self.addresses("unchanged"), [DATA + 1, HEAP - 2])
        self.ok(f"write s {HEAP + 2} " + b"?".hex())
        self.assertEqual(self.addresses("changed"), [HEAP - 2])
        self.assertEqual(self.addresses("Zo --narrow"), [HEAP - 2])

    def test_a_scan_stays_within_a_range_or_a_label(self):
        self.assertEqual(self.addresses(f"0 --in {DATA + 5}..{DATA + 12}"), [DATA + 8, DATA + 12])
        self.assertEqual(self.ok("scan s any --in text")["count"], 1024)
        self.fails("scan s 0 --in vram", "not_found", "vram")

    def test_an_alias_is_reported_once(self):
        self.ok("create c --profile old3ds")
        self.ok(f"control c 3 {DATA} 0 8K 3")
        self.ok(f"write c {DATA} 77")
        self.assertEqual(self.ok(f"control c 4 0x09000000 {DATA} 4K 3")["result"], 0)
        self.assertEqual(self.ok("scan c 0x77 --all")["count"], 1)

    def test_a_question_that_makes_no_sense_is_refused(self):
        self.ok("scan s 0")
        for line, cause in [("5..1", "above"), (">255 --type u8", "no u8"), ("1 --by 1", "--by"),
                            ("less --by -1", "--by"), ("more --by 0", "unchanged"),
                            ("1 --align 3", "power of two"), ("1 --in 9..1", "--in"),
                            ("less --align 1", "--align 4"), ("abc --type bytes", "hex"),
                            ("x" * 257 + " --type text", "256"), ("1 --type u24", "u24")]:
            self.fails(f"scan s {line}", "usage", cause)

    def test_an_unknown_value_is_found_and_freed_pages_drop_out(self):
        self.ok("control s 3 0 0 8K 3")
        self.assertEqual(self.ok("scan s any")["count"], 8 * 1024)
        self.ok(f"write s {HEAP + 0xffc} 0100000001")
        self.ok(f"control s 1 {HEAP + 0x1000} 0 4K 0")
        self.assertEqual(self.ok("scan s more")["matches"], [dict(address=HEAP + 0xffc, value=1)])

    def test_read_only_memory_is_scanned_on_request(self):
        self.ok(f"write s {TEXT} 77 --force")
        self.assertEqual(self.ok("scan s 0x77")["count"], 0)
        self.assertEqual(self.ok("scan s 0x77 --all")["count"], 1)

    def test_a_state_that_cannot_serve_is_refused_and_left_alone(self):
        self.fails("scan s less", "not_found", "begin")
        self.ok("scan s 0")
        self.fails("scan s less --type u8", "usage", "u32")
        for contents, what in [(Path("s.scan").read_bytes()[:-1], "less"), (b"notes", "0")]:
            Path("other").write_bytes(contents)
            self.fails(f"scan s {what} --state other", "format")
            self.assertEqual(Path("other").read_bytes(), contents)

    def test_damage_anywhere_in_the_state_is_noticed(self):
        self.ok(f"write s {DATA} 0100000002")
        self.ok("scan s 1..2")
        state = Path("s.scan").read_bytes()
        for at in range(len(state)):
            Path("s.scan").write_bytes(state[:at] + bytes([state[at] ^ 4]) + state[at + 1:])
            self.fails("scan s changed", "format")
        self.ok("scan s 1")

    def test_the_state_of_another_space_is_refused(self):
        self.ok("scan s any")
        self.ok(f"create t --data {DATA}:4K")
        self.fails("scan t changed --state s.scan", "mismatch", "the space 's'")
        self.ok("destroy s")
        self.ok(f"create s --data {DATA}:4K")
        self.fails("scan s changed", "mismatch", "another space 's'")


if __name__ == "__main__":
    unittest.main()
