"""Queues from Python: sending, receiving, awaiting, and how long a message lasts."""

import asyncio
import unittest

import numpy

import heapd
from private_daemon import PATIENCE, DaemonCase, wait_until


class Queues(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect())
        self.heap = self.client.open("test", create=True)
        self.incoming = self.enterContext(heapd.connect()).open("test", read_only=True)

    def pair(self, subscriber=None, **options):
        queue = self.heap.queue("queue", **options)
        return queue, self.incoming.queue("queue").subscribe(subscriber)

    def test_blocks_and_bytes_reach_every_subscriber_in_order(self):
        queue, subscriber = self.pair()
        subscribers = [subscriber, queue.subscribe()]
        block = self.heap.alloc(3)
        block.view[:] = b"one"
        queue.send(block)
        queue.send(b"two")
        self.assertTrue(block.closed)
        for each in subscribers:
            messages = [each.receive(PATIENCE) for _ in range(2)]
            self.assertEqual([bytes(message.view) for message in messages], [b"one", b"two"])
            self.assertTrue(messages[0].view.readonly)
            self.assertRaises(heapd.TimedOutError, each.receive, 0)

    def test_arrays_at_both_ends_keep_their_memory_after_the_message_has_gone(self):
        queue, subscriber = self.pair(capacity=2)
        arrays = []
        for value in range(100):
            block = self.heap.alloc(2000)
            sent = numpy.asarray(block)
            sent[:] = value
            queue.send(block)
            arrays.append(sent if value % 2 else numpy.asarray(subscriber.receive()))
            if value % 2:
                subscriber.receive().close()
            subscriber.ack()
        self.heap.remove_queue("queue")
        self.assertEqual([array[0] for array in arrays], list(range(100)))
        self.assertRaises(heapd.EndedError, subscriber.receive)
        del arrays, sent
        wait_until(lambda: self.heap.snapshot().live_blocks == 0)

    def test_a_full_queue_waits_fails_or_drops_as_it_was_told(self):
        for rule, error in [(heapd.WhenFull.WAIT, heapd.TimedOutError),
                            (heapd.WhenFull.FAIL, heapd.QueueFullError),
                            (heapd.WhenFull.DROP, None)]:
            queue, subscriber = self.pair(capacity=2, when_full=rule)
            queue.send(b"a")
            queue.send(b"b")
            block = self.heap.alloc(1)
            if error:
                self.assertRaises(error, queue.send, block, timeout=0.01)
            else:
                queue.send(block)
            self.assertEqual((block.closed, bytes(subscriber.receive().view), subscriber.dropped),
                             (False, b"a", 0) if error else (True, b"b", 1))
            self.heap.remove_queue("queue")

    def test_a_named_subscriber_goes_on_from_what_its_loop_had_not_finished(self):
        queue, subscriber = self.pair("worker")
        for text in (b"a", b"b", b"c"):
            queue.send(text)
        for message in subscriber:
            if message.view == b"b":
                break
        subscriber.close()
        (info,) = self.client.queues()
        self.assertEqual((info.name, info.depth, info.subscribers[0].name), ("queue", 2, "worker"))
        self.assertEqual(queue.subscribe("worker").receive(0).view.tobytes(), b"b")
        self.heap.remove_subscriber("queue", "worker")
        self.assertEqual(self.client.queues()[0].subscribers, [])

    def test_a_sender_and_a_subscriber_share_one_event_loop(self):
        queue, subscriber = self.pair(capacity=2)

        async def produce():
            for value in range(20):
                await queue.send_async(bytes([value]))

        async def consume():
            values = [numpy.asarray(await subscriber)[0]]
            async for message in subscriber:
                values.append(message.view[0])
                if len(values) == 20:
                    return values

        async def main():
            return await asyncio.wait_for(asyncio.gather(consume(), produce()), PATIENCE)

        self.assertEqual(asyncio.run(main())[0], list(range(20)))


if __name__ == "__main__":
    unittest.main()
