"""The page's routes, and the commands that serve them."""

import gzip
import re
import unittest

from served import LONG_JOB, PATIENCE, Folder, wait_until


class Serving(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(Folder())

    def test_every_view_loads_the_page_and_its_assets(self):
        server = self.folder.dashboard()
        page = server.fetch("/")
        self.assertEqual(page.headers["Content-Type"], "text/html; charset=utf-8")
        self.assertIn("script-src 'self';", page.headers["Content-Security-Policy"])
        self.assertNotIn("unsafe", page.headers["Content-Security-Policy"])
        for view in [
            "/problems/abc/kernels/3",
            "/compare?a=1",
            "/jobs",
            "/jobs/7",
            "/workers",
            "/new",
            "/new/",
        ]:
            self.assertEqual(server.fetch(view).body, page.body)
        self.assertRegex(server.error("/assets/nothing.js"), "^404")

        assets = re.findall(r'"(/assets/[^"]+)"', page.body.decode())
        self.assertIn("/assets/main.js", assets)
        for path in assets:
            asset = server.fetch(path)
            self.assertEqual(asset.status, 200)
            self.assertEqual(asset.headers["X-Content-Type-Options"], "nosniff")
            again = server.fetch(path, None, {"If-None-Match": asset.headers["ETag"]})
            self.assertEqual((again.status, again.body), (304, b""))
            outdated = server.fetch(path, None, {"If-None-Match": page.headers["ETag"]})
            self.assertEqual(outdated.body, asset.body)

        notices = server.fetch("/assets/licenses.txt", None, {"Accept-Encoding": "gzip, br"})
        for library in [b"Chart.js", b"highlight.js", b"jsdiff"]:
            self.assertIn(library, gzip.decompress(notices.body))
        self.assertEqual(server.ask("access"), {"tokens_required": False})
        self.assertEqual(server.ask("library")["total"], 0)
        server.stop()
        self.assertFalse((self.folder.path / "tctune.db").exists())

    def test_serve_has_a_dashboard_unless_told_otherwise(self):
        for flags, rest in [
            ([], r"HTTP on (127\.0\.0\.1:\d+)\nDashboard at http://\1/\n"),
            (["--http", ""], ""),
        ]:
            process = self.folder.start("serve", "--listen", "0", *flags)
            self.assertRegex(process.stdout.readline(), "^Listening on ")
            process.terminate()
            self.assertRegex(process.stdout.read(), rf"\A{rest}\Z")
            self.assertEqual(process.wait(PATIENCE), 0)

    def test_dashboard_opens_a_browser_if_there_is_one(self):
        opened = self.folder.path / "opened"
        browser = self.folder.path / "browser"
        browser.write_text(f'#!/bin/sh\necho "$@" >> {opened}\n')
        browser.chmod(0o755)
        self.folder.dashboard("--no-browser", BROWSER=str(browser)).stop()
        self.assertNotIn("No browser", self.folder.log())
        server = self.folder.dashboard(BROWSER=str(browser))
        wait_until(lambda: opened.exists() and opened.read_text())
        self.assertEqual(opened.read_text(), f"http://{server.address}/\n")
        self.folder.dashboard().stop()
        self.assertIn("No browser was found", self.folder.log())

    def test_dashboard_refuses_other_hosts_and_other_files(self):
        refused = self.folder.run("dashboard", "--http", "0.0.0.0:0")
        self.assertEqual(refused.returncode, 2)
        self.assertIn("only on loopback", refused.stderr)
        (self.folder.path / "notes.txt").write_text("not a database\n" * 100)
        refused = self.folder.run("dashboard", "--http", "0", "--db", "notes.txt")
        self.assertEqual((refused.returncode, refused.stdout), (2, ""))
        self.assertIn("notes.txt", refused.stderr)

    def test_dashboard_resumes_no_job_and_ends_its_own(self):
        server = self.folder.serve()
        left = server.ask("jobs", LONG_JOB)["job"]
        server.stop()
        dashboard = self.folder.dashboard()
        own = dashboard.ask("jobs", LONG_JOB | {"seed": 1})["job"]
        wait_until(lambda: dashboard.ask(f"jobs/{own}")["trials_run"] > 0)
        self.assertEqual(dashboard.watch(left)[-1]["job"]["state"], "JOB_STATE_ABANDONED")
        dashboard.stop()
        ended = self.folder.dashboard().ask(f"jobs/{own}")
        self.assertEqual(ended["state"], "JOB_STATE_CANCELLED")
        self.assertGreater(ended["trials_run"], 0)
