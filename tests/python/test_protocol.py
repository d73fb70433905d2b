"""A client that knows only heapd.proto and docs/protocol.md, and does the five basic requests."""

import importlib
import os
import socket
import struct
import subprocess
import sys
import tempfile
import unittest

from private_daemon import PATIENCE, DaemonCase

ALLOC, FREE, PROTECT = 3, 1, 6
FREE_STATE, PRIVATE_STATE = 0, 5
LIVE = 1
SNAPSHOT_RECORD = struct.Struct("<QQQIIIHBB")


def compile_schema():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", "--proto_path", os.environ["HEAPD_SOURCE_DIR"] + "/proto",
                        "--python_out", folder, "heapd.proto"], check=True)
        sys.path.insert(0, folder)
        return importlib.import_module("heapd_pb2")


schema = compile_schema()


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(path)
        self.replies = self.socket.makefile("rb")
        self.last_id = 0
        self.status = self.call(hello=dict(protocol=1, label=b"plain")).status

    def close(self):
        self.replies.close()
        self.socket.close()

    def send_frame(self, frame):
        self.socket.sendall(struct.pack("<I", len(frame)) + frame)

    def send(self, **body):
        self.last_id += 1
        self.send_frame(schema.Request(id=self.last_id, **body).SerializeToString())
        return self.last_id

    def receive(self):
        (length,) = struct.unpack("<I", self.replies.read(4))
        return schema.Reply.FromString(self.replies.read(length))

    def call(self, expect=schema.OK, **body):
        sent, reply = self.send(**body), self.receive()
        assert (reply.id, reply.refusal.error) == (sent, expect), reply
        return reply


class Protocol(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = Client(self.socket_path)
        self.addCleanup(self.client.close)
        self.call = self.client.call
        self.heap = self.call(open=dict(name=b"demo", create=True)).opened.heap

    def live_blocks(self):
        """The offset, size and requested size of each, from a snapshot."""
        snapshot = self.call(snapshot=dict(heap=self.heap, capacity=1 << 20)).snapshot
        records = b""
        while len(records) < snapshot.block_count * SNAPSHOT_RECORD.size:
            records += self.call(snapshot_page={}).data.data
        live = [(offset, size, requested) for offset, size, _, requested, _, _, _, state, _
                in SNAPSHOT_RECORD.iter_unpack(records) if state == LIVE]
        self.assertEqual(len(live), snapshot.live_blocks)
        return live

    def test_a_block_is_allocated_queried_seen_in_a_snapshot_and_freed(self):
        block = self.call(allocate=dict(heap=self.heap, size=40)).block
        target = dict(heap=self.heap, ref=block.ref)
        self.assertEqual(block.ref & 0xFFFFFFFF, block.offset // 16)
        self.call(write=dict(target, offset=35, data=b"hello"))
        self.assertEqual(self.call(read=dict(target, offset=35, length=5)).data.data, b"hello")
        queried = self.call(query=target).block
        self.assertNotEqual(queried.owner, 0)
        queried.ClearField("owner")
        self.assertEqual(queried, block)
        self.assertEqual(self.live_blocks(), [(block.offset, block.size, 40)])
        self.assertIsNone(self.call(free=target).WhichOneof("body"))
        self.call(schema.STALE, query=target)
        self.assertEqual(self.live_blocks(), [])

    def test_guest_pages_are_allocated_protected_queried_and_freed(self):
        space = self.call(create_space=dict(heap=self.heap, name=b"game")).space.space

        def control(operation, address, size, permissions):
            answer = self.call(control_memory=dict(
                space=space, operation=operation, address=address, size=size,
                permissions=permissions)).answer
            self.assertEqual(answer.result, 0)
            return answer.value

        def query(address):
            region = self.call(query_memory=dict(space=space, address=address)).region
            return region.base_address, region.size, region.permissions, region.state

        middle = control(ALLOC, 0, 0x3000, 3) + 0x1000
        word = dict(space=space, address=middle)
        self.call(guest_write=dict(word, data=b"kept"))
        control(PROTECT, middle, 0x1000, 1)
        self.assertEqual(query(middle), (middle, 0x1000, 1, PRIVATE_STATE))
        self.call(schema.FAULT, guest_write=dict(word, data=b"lost"))
        self.assertEqual(self.call(guest_read=dict(word, length=4)).data.data, b"kept")
        control(FREE, middle, 0x1000, 0)
        self.assertEqual(query(middle), (middle, 0x1000, 0, FREE_STATE))

    def test_a_full_pipeline_is_answered_in_order(self):
        sizes = range(1, self.client.status.max_pipeline + 1)
        ids = [self.client.send(allocate=dict(heap=self.heap, size=size)) for size in sizes]
        replies = [self.client.receive() for _ in ids]
        self.assertEqual([(r.id, r.block.requested) for r in replies], list(zip(ids, sizes)))

    def test_a_refusal_leaves_the_connection_open(self):
        self.call(schema.QUOTA, allocate=dict(heap=self.heap, size=self.client.status.quota))
        # Id 77, and an empty body in field 1000, which no request has.
        self.client.send_frame(b"\x08\x4d\xc2\x3e\x00")
        reply = self.client.receive()
        self.assertEqual((reply.id, reply.refusal.error), (77, schema.UNSUPPORTED))
        self.assertEqual(self.call(status={}).status.charged, 0)


if __name__ == "__main__":
    unittest.main()
