"""Tokens, roles, and pages of another origin."""

import http.server
import json
import threading

import pytest
from playwright.sync_api import expect

from browsing import LONG_JOB, MATMUL, tune


@pytest.fixture
def no_workers(folder):
    """Flags for a server whose jobs wait for ever, and so cost nothing."""
    (folder.path / "workers").write_text("")
    return ["--workers-file", "workers"]


def create_token(folder, user, role):
    return folder.output("token", "create", user, "--role", role, "--tokens", "tokens").strip()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_reader_signs_in_downloads_and_is_signed_out_when_revoked(folder, visit):
    reader, admin = create_token(folder, "ci", "read"), create_token(folder, "oncall", "admin")
    server = folder.serve("--tokens", "tokens")
    job = tune(server, MATMUL, {"M": 8, "K": 8, "N": 8}, trials=1, token=admin)
    visitor = visit(server)
    page = visitor.open(f"/problems/{job['key']}/kernels/{job['best']['trial']}")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert visitor.faults == []
    sign_in(page, "tctune_unknown")
    expect(page.get_by_role("alert")).to_have_text("The server does not know this token.")
    sign_in(page, f" {reader} ")
    expect(page.locator("h1")).to_have_text("matmul, rank 1")
    expect(page.locator(".who")).to_have_text("ci · read")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download bundle").click()
    assert started.value.path().read_bytes().startswith(b"\x1f\x8b")
    assert visitor.context.cookies() == [] and page.evaluate("localStorage.length") == 0

    visitor.open("/new")
    start = page.get_by_role("button", name="Start tuning")
    expect(start).to_be_disabled()
    expect(start).to_have_accessible_description(
        "Your role is read. Starting a job needs the role tune or admin."
    )

    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_role("link", name="1 matmul")).to_be_visible()
    folder.output("token", "revoke", "ci", "--tokens", "tokens")
    expect(page.get_by_role("alert")).to_contain_text("no longer accepts your token")
    assert page.evaluate("sessionStorage.length") == 0
    visitor.forgive_failed_requests()


def test_a_tuner_cancels_only_their_own_job(folder, visit, no_workers):
    tuner, admin = create_token(folder, "training", "tune"), create_token(folder, "oncall", "admin")
    server = folder.serve("--tokens", "tokens", *no_workers)
    server.ask("jobs", LONG_JOB, token=admin)
    server.ask("jobs", LONG_JOB | {"seed": 1}, token=tuner)
    page = visit(server).open("/jobs")
    sign_in(page, tuner)
    page.get_by_role("button", name="Cancel job 2").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("row", name="2 matmul")).to_contain_text("cancelled")

    page.get_by_role("link", name="1 matmul").click()
    expect(page.get_by_text("Only an admin, or a user who asked for this job")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel job 1")).to_be_disabled()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")


class BlankPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>Another site</title><body></body>")

    def log_message(self, *_):
        pass


@pytest.fixture
def other_site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


POST = """([url, body, mode, type]) =>
  fetch(url, {method: "POST", body, mode, headers: {"Content-Type": type}})
    .then(response => response.type === "opaque" ? "hidden" : response.status, () => "blocked")"""

# A form of type text/plain sends NAME=VALUE, and this makes valid JSON of that.
SUBMIT = """([url, body]) => {
  const form = Object.assign(document.createElement("form"),
                             {method: "POST", action: url, enctype: "text/plain"});
  form.append(Object.assign(document.createElement("input"),
                            {name: `${body.slice(0, -1)}${body === "{}" ? "" : ","}"request_id":"`,
                             value: '"}'}));
  document.body.append(form);
  form.submit();
}"""


def test_another_origin_can_neither_start_nor_cancel(folder, browser, no_workers, other_site):
    server = folder.serve(*no_workers)
    server.ask("jobs", LONG_JOB)
    origin = f"http://{server.address}"
    attempts = [
        (f"{origin}/api/v1/jobs", json.dumps(LONG_JOB | {"seed": 1})),
        (f"{origin}/api/v1/jobs/1/cancel", "{}"),
    ]

    def states():
        return [job["state"] for job in server.ask("jobs")["jobs"]]

    with browser.new_context() as context:
        context.set_default_timeout(0)
        page = context.new_page()
        for url, body in attempts:
            page.goto(other_site)
            assert page.evaluate(POST, [url, body, "cors", "application/json"]) == "blocked"
            assert page.evaluate(POST, [url, body, "no-cors", "text/plain"]) in (
                "hidden",
                "blocked",
            )
            with page.expect_navigation() as submitted:
                page.evaluate(SUBMIT, [url, body])
            assert submitted.value.status == 403
        assert states() == ["JOB_STATE_QUEUED"]

        # The same requests work from the dashboard's own origin.
        page.goto(origin)
        for url, body in attempts:
            assert page.evaluate(POST, [url, body, "cors", "application/json"]) == 200
        assert states() == ["JOB_STATE_QUEUED", "JOB_STATE_CANCELLED"]
