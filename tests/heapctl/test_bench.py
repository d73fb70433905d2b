"""heapctl bench. Nothing here depends on how fast the machine is."""

import json
import signal
import time
import unittest

from private_daemon import PATIENCE, DaemonCase, wait_until


class Bench(DaemonCase):
    def requests(self):
        return sum(client["requests"] for client in self.ask("ls")["clients"]
                   if client["label"] == "heapctl bench")

    def begin(self, options):
        return self.start("heapctl", "--json", "bench", "--duration", 2 * PATIENCE,
                          *options.split())

    def interrupt(self, bench):
        bench.send_signal(signal.SIGINT)
        report = json.loads(bench.communicate(timeout=PATIENCE)[0])
        self.assertEqual((bench.returncode, report["interrupted"]), (0, True), report)
        self.assert_nothing_is_left()
        return report

    def bench(self, options):
        """A brief run, or a longer one if the machine was too busy to do anything in it."""
        for duration in ["50ms", "1", "20"]:
            report = self.ask("bench", "--duration", duration, *options.split())
            if report["ops"] > 10:
                break
        self.assert_nothing_is_left()
        return report

    def assert_nothing_is_left(self):
        """The daemon takes a large client's blocks back in slices, after it has hung up."""
        wait_until(lambda: not (listing := self.ask("ls"))["heaps"] and not listing["spaces"])

    def test_every_workload_runs_clean_on_each_of_its_paths(self):
        for path, more in [("socket", []), ("lease", ["snapshot", "names", "queues"])]:
            for workload in ["heap", "hold", "guest", "mixed", *more]:
                with self.subTest(path=path, workload=workload):
                    report = self.bench(f"--path {path} --workload {workload} --clients 3 "
                                        "--threads 2 --pipeline 5 --sizes 1-40,1K-20K --check all")
                    self.assertEqual(report["errors"], 0, report)
                    self.assertGreater(report["ops"], 10)
                    self.assertAlmostEqual(report["ops_per_second"],
                                           report["ops"] * 1e9 / report["duration_ns"], delta=1)
                    latencies = [report[f"{key}_ns"] for key in ["p50", "p99", "p999", "max"]]
                    self.assertEqual(latencies, sorted(latencies))

    def test_an_op_is_one_block_and_a_latency_is_one_request(self):
        for batch in [1, 256]:
            before = self.ask("status")["requests"]
            report = self.bench(f"--batch {batch} --pipeline 4")
            timed = sum(row["count"] for row in report["latencies"])
            self.assertEqual((report["ops"], report["errors"]), (timed * batch, 0))
            self.assertGreaterEqual(self.ask("status")["requests"] - before, timed)

    def test_a_pipeline_may_be_larger_than_the_sockets_buffers(self):
        report = self.bench("--batch 256 --pipeline 1024 --sizes 200 --quota 1G")
        self.assertEqual(report["errors"], 0)

    def test_refusals_are_counted_by_kind(self):
        for path in ["socket", "lease"]:
            report = self.bench(f"--path {path} --sizes 20M")
            self.assertGreater(report["errors"], 0)
            self.assertEqual(report["refusals"], [{"error": "quota", "count": report["errors"]}])

    def test_a_batch_past_the_daemons_limit_is_refused(self):
        self.refused("limit", "bench", "--batch", self.ask("status")["max_batch"] + 1)

    def test_a_fixed_rate_is_never_exceeded(self):
        for path in ["socket", "lease"]:
            report = self.ask("bench", "--path", path, "--clients", 2, "--rate", 1000,
                              "--duration", 0.1)
            self.assertLessEqual(report["ops"], 100)

    def test_a_stall_counts_against_every_request_that_fell_due_in_it(self):
        bench = self.begin("--rate 1000")
        wait_until(lambda: self.requests() > 10)
        self.daemon.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        self.daemon.send_signal(signal.SIGCONT)
        resumed = self.requests()
        wait_until(lambda: self.requests() > resumed + 300)
        latencies = self.interrupt(bench)["latencies"]
        self.assertGreater(sum(row["count"] for row in latencies if row["below_ns"] > 1e8), 100)

    def test_a_thousand_clients_work_at_once_and_ctrl_c_leaves_nothing(self):
        bench = self.begin("--clients 1000 --workload mixed")
        wait_until(lambda: sum(client["requests"] > 6 for client in self.ask("ls")["clients"])
                   >= 1000)
        self.assertEqual(self.interrupt(bench)["errors"], 0)

    def test_nothing_is_left_even_after_kill(self):
        bench = self.begin("--clients 2 --path lease --workload mixed")
        wait_until(lambda: self.requests() > 100)
        bench.kill()
        self.wait_until_alone()
        self.assert_nothing_is_left()

    def test_a_ramp_ends_at_its_most_clients_or_at_its_latency(self):
        ramp = ("bench", "--ramp", "--clients", 6, "--duration", "40ms", "--html", "page.html")
        answer = self.ask(*ramp, "--p99", "1m")
        self.assertEqual(([point["clients"] for point in answer["curve"]], answer["max_clients"]),
                         ([1, 2, 4, 6], 6))
        page = (self.folder / "page.html").read_text()
        self.assertEqual((page.count("<svg"), page.count("<tr><td>")), (2, 4))
        self.assertNotRegex(page, r"\b(nan|inf)\b")
        answer = self.ask(*ramp, "--p99", "0.001us")
        self.assertEqual((len(answer["curve"]), answer["max_clients"]), (1, 0))
        self.refused("usage", "bench", "--p99", "1ms")

    def test_the_socket_path_is_set_beside_a_bare_echo(self):
        answer = wait_until(lambda: self.ask("bench", "--clients", 2, "--duration", "40ms")
                            .get("echo_p50_ns"))
        self.assertGreater(answer, 0)


class FewConnections(DaemonCase):
    CONFIG = "[limits]\nconnections = 12\n"

    def test_a_ramp_finds_the_exact_number_of_clients_that_fit(self):
        answer = self.ask("bench", "--ramp", "--p99", "1m", "--duration", "40ms")
        self.assertEqual(answer["max_clients"], 11)
        self.assertEqual(answer["curve"][-1], dict(clients=16, passes=False, refused="limit"))


if __name__ == "__main__":
    unittest.main()
