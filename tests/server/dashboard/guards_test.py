"""Tokens, limits and other sites' pages. gate_test.cc tries every route with every role."""

import http.client
import json
import time
import unittest

from served import DOUBLE, LONG_JOB, Folder, wait_until


class Guards(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(Folder())

    def token(self, user, role):
        words = ["token", "create", user, "--role", role, "--tokens", "tokens"]
        return self.folder.output(*words).strip()

    def test_another_site_can_neither_start_nor_cancel_a_job(self):
        server = self.folder.serve()
        own = {"Origin": f"http://{server.address}", "Sec-Fetch-Site": "same-origin"}
        job = server.ask("jobs", LONG_JOB, own)["job"]
        rebound = "rebound.example:" + server.address.split(":")[1]
        for headers, status in [
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Host": rebound, "Origin": f"http://{rebound}"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
            ({"Content-Type": "text/plain"}, 415),
            ({"Content-Type": "text/plain; application/json"}, 415),
            ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
            ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
            ({"Content-Type": None}, 415),
        ]:
            with self.subTest(headers=headers):
                self.assertEqual(
                    server.fetch("jobs", LONG_JOB | {"seed": 1}, headers).status, status
                )
                self.assertEqual(server.fetch(f"jobs/{job}/cancel", b"", headers).status, status)
        self.assertEqual(server.fetch(f"jobs/{job}/cancel").status, 405)
        preflight = server.fetch("jobs", None, {"Origin": "http://other.example"}, "OPTIONS")
        self.assertEqual(preflight.status, 403)
        self.assertNotIn("Access-Control-Allow-Origin", preflight.headers)

        for mode, destination, status in [
            ("no-cors", "image", 403),
            ("navigate", "iframe", 403),
            ("navigate", "document", 200),
        ]:
            headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": mode}
            response = server.fetch("jobs", None, headers | {"Sec-Fetch-Dest": destination})
            self.assertEqual(response.status, status)

        [only] = server.ask("jobs")["jobs"]
        self.assertIn(only["state"], ["JOB_STATE_QUEUED", "JOB_STATE_RUNNING"])
        server.ask(f"jobs/{job}/cancel", {}, {"Content-Type": "Application/JSON; charset=utf-8"})
        self.assertEqual(server.watch(job)[-1]["job"]["state"], "JOB_STATE_CANCELLED")

    def test_users_and_their_watches_are_as_on_grpc(self):
        reader, owner, other = (
            self.token(*pair) for pair in [("ci", "read"), ("training", "tune"), ("oncall", "tune")]
        )
        flags = "--tokens tokens --running-jobs 1 --set limits.open_watches_per_user=1"
        server = self.folder.serve(*flags.split())
        self.assertEqual(server.ask("access"), {"tokens_required": True})
        server.ask("jobs", LONG_JOB, token=owner)
        queued = server.ask("jobs", LONG_JOB | {"seed": 1}, token=owner)
        self.assertEqual(queued["user"], "training")
        path = f"jobs/{queued['job']}"
        self.assertRegex(server.error(f"{path}/cancel", {}, token=other), "^403")

        watch = server.open(f"{path}/watch", token=reader)
        self.assertEqual(json.loads(watch.readline())["job"]["state"], "JOB_STATE_QUEUED")
        refused = server.fetch(f"{path}/watch", token=reader)
        self.assertEqual((refused.status, refused.headers["Retry-After"]), (429, "1"))
        self.assertIn(b"open_watches_per_user", refused.body)
        watch.hang_up()
        wait_until(lambda: server.fetch(f"{path}/watch", None, {}, "HEAD", reader).status == 200)

        # The job is queued, so the stream has nothing to send.
        watch = server.open(f"{path}/watch", token=other)
        watch.readline()
        self.folder.output("token", "revoke", "oncall", "--tokens", "tokens")
        self.assertRaises(http.client.IncompleteRead, watch.read)

        watch = server.open(f"{path}/watch", token=owner)
        watch.readline()
        server.process.terminate()
        with self.assertRaises(http.client.IncompleteRead):
            watch.read()

    def test_limits_on_a_request_apply(self):
        server = self.folder.serve(
            *["--set", "limits.job_trials=5", "--set", "limits.tensor_bytes=99"]
        )
        small, large = ({"source": DOUBLE, "sizes": {"N": size}} for size in [4, 400])
        for request, limit in [
            ({"problem": small, "trials": 6}, "job_trials"),
            ({"problem": large}, "tensor_bytes"),
        ]:
            self.assertRegex(server.error("jobs", request), f"^429 RESOURCE_EXHAUSTED: .*{limit}")

    def test_a_flood_of_refusals_does_not_flood_the_log(self):
        self.token("ci", "read")
        server = self.folder.serve("--tokens", "tokens")
        start = time.monotonic()
        for _ in range(150):
            self.assertEqual(server.fetch("jobs").status, 401)
        server.stop()
        allowed = 10 * (time.monotonic() - start + 1)
        self.assertIn(self.folder.log().count('"event":"http_request"'), range(1, int(allowed) + 2))

    def test_a_reader_gets_no_device_by_way_of_nearest(self):
        reader = self.token("ci", "read")
        server = self.folder.serve("--tokens", "tokens")
        request = {"problem": {"source": DOUBLE, "sizes": {"N": 4}}, "nearest": True}
        self.assertRegex(server.error("kernel", request, token=reader), "^403 PERMISSION_DENIED")
