"""ls, status, usage, metrics and top."""

import os
import pty
import re
import select
import shutil
import subprocess
import unittest

from private_daemon import MIB, PATIENCE, DaemonCase, wait_until

AWKWARD = 'say "hi" \\ <b>\u00e9\u202e'


class Accounts(DaemonCase):
    def test_ls_lists_heaps_spaces_and_connected_clients(self):
        tenant = self.tenant("h", "tenant", 1)
        self.ask("guest", "create", "game")
        self.ask("alloc", "h", 1)
        wait_until(lambda: self.labels() == ["heapctl", "tenant"])
        listing = self.ask("ls")
        self.assertEqual(sorted(heap["name"] for heap in listing["heaps"]), ["game", "h"])
        self.assertEqual([(s["name"], s["profile"]) for s in listing["spaces"]], [("game", "hle")])
        self.assertIn((tenant.pid, 64 * MIB), [(c["pid"], c["quota"]) for c in listing["clients"]])

    def test_tables_for_people_line_up(self):
        self.ask("create", "a")
        self.ask("create", "a-much-longer-name", "--reserve", "512M")
        lines = self.heapctl("ls").stdout.splitlines()
        self.assertEqual((lines[0], lines[4], lines[5]), ("heaps:", "", "spaces: none"))
        self.assertEqual(len({len(line) for line in lines[1:4]}), 1)
        self.assertRegex(lines[3], r"^a-much-longer-name .* 0600  persistent .* 512 MiB$")

    def test_status_shows_the_socket_and_the_limits(self):
        status = self.ask("status")
        self.assertEqual((status["socket"], status["pid"], status["quota"]),
                         (self.socket_path, self.daemon.pid, 64 * MIB))

    def test_usage_names_a_leak_first(self):
        self.tenant("small", "tenant", 1, "held")
        self.ask("create", "big")
        leak = self.ask("alloc", "big", "8M")["size"]
        wait_until(lambda: self.ask("usage")["clients"][0]["ended"])
        usage = self.ask("usage")
        for table in ["users", "heaps", "clients", "processes", "clients_by_heap"]:
            self.assertEqual(usage[table][0]["orphaned"], leak, table)
            self.assertGreaterEqual(sum(row["held"] for row in usage[table]), 50000, table)
        self.assertEqual(usage["heaps"][0]["name"], "big")
        self.assertEqual(usage["processes"][0]["pid"], usage["clients"][0]["pid"])

    def test_usage_adds_up_the_clients_of_a_process(self):
        bench = self.start("heapctl", "--json", "bench", "--clients", 3, "--workload", "hold",
                           "--rate", 10, "--duration", PATIENCE)
        wait_until(lambda: [(row["pid"], row["blocks"]) for row in self.ask("usage")["processes"]
                            if row["charged"]] == [(bench.pid, 3)])

    def test_a_destroyed_heap_is_marked_while_someone_keeps_it_open(self):
        self.tenant("h", "keeper", 1)
        self.ask("destroy", "h")
        self.ask("create", "h")
        self.assertEqual([heap["destroyed"] for heap in self.ask("ls")["heaps"]], [True, False])
        self.assertEqual(self.heapctl("usage").stdout.count("DESTROYED"), 1)
        series = re.findall(r"^heapd_heap_blocks(\S+)", self.heapctl("metrics").stdout, re.M)
        self.assertEqual(len(set(series)), 2)

    def test_status_says_when_leases_are_off(self):
        self.assertIs(self.ask("status")["leases"], True)
        for private in ([], ["heapctl", "run", "--"]):
            status = self.start("without_membarrier", *private, "heapctl", "status")
            self.assertRegex(status.communicate()[0], r"leases +off.*membarrier")

    def test_peaks_stay_with_their_heaps_after_a_free(self):
        for name in "abc":
            self.ask("create", name)
        self.ask("destroy", "a")
        self.ask("create", "d")
        blocks = {name: self.ask("alloc", name, size) for name, size in zip("bcd", (1, 99, 999))}
        for name, block in blocks.items():
            self.ask("free", name, block["ref"])
        self.assertEqual({heap["name"]: (heap["charged"], heap["peak"])
                          for heap in self.ask("usage")["heaps"]},
                         {name: (0, block["size"]) for name, block in blocks.items()})
        self.assertRegex(self.heapctl("metrics").stdout,
                         rf'heapd_heap_peak_bytes{{.*heap="d"}} {blocks["d"]["size"]}\n')

    def test_a_client_can_be_given_another_quota_and_be_ended(self):
        def tenants():
            return [client for client in self.ask("ls")["clients"] if client["label"] == "tenant"]

        self.tenant("h", "tenant", 1)
        client = tenants()[0]["id"]
        self.ask("quota", client, "3M")
        self.assertEqual(tenants()[0]["quota"], 3 * MIB)
        self.ask("disconnect", client)
        wait_until(lambda: not tenants())
        self.refused("not_found", "quota", client, "3M")

    def test_metrics_give_the_accounts(self):
        self.ask("create", "h")
        size = self.ask("alloc", "h", "1M")["size"]
        text = self.heapctl("metrics").stdout
        self.assertRegex(text, rf'\nheapd_heap_charged_bytes{{user="[^"]+",heap="h"}} {size}\n')
        self.assertNotIn("heapd_client_", text)

    def test_metrics_add_up_each_program_and_bound_their_number(self):
        self.tenant("h", "twin", 20)
        self.tenant("h", "twin", 20)
        for index in range(51):
            self.tenant("h", f"single {index}", 1)
        clients = dict(re.findall(r'heapd_program_clients{.*program="(.*)"} (\d+)',
                                  self.heapctl("metrics").stdout))
        self.assertEqual((len(clients), clients["twin"], clients["other"]), (51, "2", "3"))

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_promtool_accepts_the_metrics(self):
        self.tenant("h", AWKWARD, 1)
        self.ask("guest", "create", "game")
        text = self.heapctl("metrics", "--clients").stdout
        self.assertIn('label="say \\"hi\\" \\\\ <b>\u00e9', text)
        subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)

    def test_top_shows_a_new_client_and_quits_on_q(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        os.environ.update(TERM="vt100", LINES="30", COLUMNS="120")
        top = self.start("heapctl", "top", "--interval", "50ms", stdin=theirs, stdout=theirs)
        os.close(theirs)
        screen = bytearray()

        def read_until(pattern):
            while not re.search(pattern, screen):
                self.assertTrue(select.select([ours], [], [], PATIENCE)[0], screen)
                screen.extend(os.read(ours, 65536))

        read_until(rb"OF QUOTA")
        self.tenant("h", AWKWARD, 1)
        read_until(rb"<b>")
        os.write(ours, b"q")
        self.assertEqual(top.wait(PATIENCE), 0)
        self.assertNotIn("\u202e".encode(), screen)


if __name__ == "__main__":
    unittest.main()
