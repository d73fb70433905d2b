"""heapctl's commands on queues."""

import json
import os
import unittest

from private_daemon import DaemonCase, wait_until


class Queues(DaemonCase):
    def setUp(self):
        super().setUp()
        self.ask("create", "h")

    def test_a_named_subscriber_gets_what_was_sent_while_it_was_away(self):
        self.ask("subscribe", "h", "q", "worker")
        for text in ("one", "two\x1b[2J", "three"):
            self.ask("send", "h", "q", text)
        done = self.heapctl("receive", "h", "q", "--as", "worker", "--count", "2")
        self.assertEqual(done.stdout, "one\ntwo\\x1b[2J\n")
        answer = self.ask("receive", "h", "q", "--as", "worker", "--count", "1")
        self.assertEqual(bytes.fromhex(answer["hex"]), b"three")
        self.refused("timeout", "receive", "h", "q", "--as", "worker", "--timeout", "1ms")

    def test_a_receiver_prints_messages_as_they_come(self):
        receiver = self.start("heapctl", "--json", "receive", "h", "q")
        wait_until(lambda: self.ask("queues")["subscribers"])
        data = os.urandom(300000)
        self.heapctl("send", "h", "q", "--file", "/dev/stdin", stdin=data)
        self.assertEqual(bytes.fromhex(json.loads(receiver.stdout.readline())["hex"]), data)
        self.ask("unsubscribe", "h", "q", str(self.ask("queues")["subscribers"][0]["id"]))
        self.assertEqual(json.loads(receiver.stdout.readline())["error"], "ended")

    def test_the_listing_shows_depth_drops_and_the_slowest_subscriber(self):
        self.ask("create-queue", "h", "q", "--capacity", "2", "--when-full", "drop")
        self.ask("subscribe", "h", "q", "slow")
        for text in "abc":
            self.ask("send", "h", "q", text)
        self.ask("subscribe", "h", "q", "late")
        queue, = self.ask("queues")["queues"]
        self.assertEqual([queue[key] for key in ("depth", "dropped", "slowest", "when_full")],
                         [2, 1, "slow", "drop"])
        self.ask("unsubscribe", "h", "q", "slow")
        self.assertEqual(self.ask("queues")["queues"][0]["depth"], 0)
        self.ask("remove-queue", "h", "q")
        self.assertEqual(self.ask("queues")["queues"], [])

    def test_a_refused_send_says_why(self):
        self.ask("create-queue", "h", "q", "--capacity", "1", "--when-full", "fail")
        self.ask("subscribe", "h", "q", "absent")
        self.ask("send", "h", "q", "fits")
        self.refused("queue_full", "send", "h", "q", "does not")
        self.refused("invalid", "send", "h", "q", "--file", "/dev/null")
        self.refused("exists", "create-queue", "h", "q", "--capacity", "2")
        self.refused("not_found", "unsubscribe", "h", "q", "nobody")
        self.heapctl("send", "h", "q", status=2)


if __name__ == "__main__":
    unittest.main()
