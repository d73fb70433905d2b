"""heapctl batch."""

import json
import unittest

from private_daemon import DaemonCase


class Batch(DaemonCase):
    def batch(self, text, status=0):
        done = self.heapctl("batch", stdin=text, status=status)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def conversation(self):
        """Returns a function that sends one line and waits for its answer."""
        process = self.start("heapctl", "batch")

        def say(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())
        return say

    def test_it_goes_on_after_a_refusal_and_exits_with_the_worst_status(self):
        answers = self.batch(b"alloc h 1\ncreate h\nalloc h 1\n", status=1)
        self.assertEqual([answer.get("error") for answer in answers], ["not_found", None, None])
        answers = self.batch(b"alloc h\nalloc 'h 1\nal\0loc\nbatch\ntop\nalloc h 1\n", status=2)
        self.assertEqual([answer.get("error") for answer in answers], ["usage"] * 5 + [None])

    def test_a_file_as_people_save_it_gives_the_same_answers(self):
        def sizes(text):
            return [(answer["ok"], answer.get("size")) for answer in self.batch(text)]

        clean = sizes(b"create h\nalloc h 1K\nalloc h 16 --zero\ndestroy h\n")
        self.assertEqual(len(clean), 4)
        self.assertEqual(clean, sizes(b"\xef\xbb\xbfcreate h\r\n\r\n# it's a comment\r\n"
                                      b"  ALLOC \t \"h\"  '1 k'  # another\r\n \t\r\n"
                                      b"alloc --zero \\h 0X10\r--json destroy h"))

    def test_one_connection_has_one_quota(self):
        say = self.conversation()
        say("create h")
        first = say("alloc h 40M")
        self.assertEqual(say("alloc h 40M")["error"], "quota")
        self.assertTrue(say(f"free h {first['ref']}")["ok"])
        self.assertTrue(say("alloc h 40M")["ok"])

    def test_a_heap_can_be_read_then_written_then_made_again(self):
        self.ask("create", "h")
        say = self.conversation()
        self.assertEqual(say("snapshot h")["live_blocks"], 0)
        ref = say("alloc h 1")["ref"]
        self.assertTrue(say("destroy h")["ok"] and say("create h")["ok"] and say("alloc h 1")["ok"])
        self.assertEqual(say(f"query h {ref}")["error"], "stale")

    def test_a_space_that_another_made_again_is_found_afresh(self):
        say = self.conversation()
        say("guest create game --stack 4K")
        before = say("guest info game")["used"]
        self.ask("guest", "destroy", "game")
        self.ask("guest", "create", "game", "--stack", "8K")
        self.assertEqual(say("guest info game")["used"], before + 4096)

    def test_a_line_may_be_megabytes_long(self):
        say = self.conversation()
        say("create h")
        ref = say("alloc h 3M")["ref"]
        self.assertTrue(say(f"write h {ref} 0 {'a5' * (3 << 20)}")["ok"])
        self.assertEqual(say(f"read h {ref} {(3 << 20) - 1} 1")["hex"], "a5")


if __name__ == "__main__":
    unittest.main()
