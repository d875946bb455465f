"""Live views, and views with nothing to show."""

import json

from playwright.sync_api import expect

from browsing import LONG_JOB, wait_until


def test_empty_loading_and_error_states(folder, visit):
    server = folder.serve()
    visitor = visit(server)
    page = visitor.open("/")
    for link, text in [
        ("Compare", "There is nothing to compare yet"),
        ("Jobs", "No job has run yet"),
        ("Workers", "This server uses no workers"),
        ("Library", "Nothing has been tuned yet"),
    ]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_role("heading", name=text)).to_be_visible()
    assert visitor.faults == []

    for path, text in [
        (f"/problems/{'0' * 64}", "Not found"),
        (f"/problems/{'0' * 64}/kernels/1", "Not found"),
        ("/problems/a/b", "no page at this address"),
        ("/jobs/7", "Not found"),
        ("/jobs?state=asleep", "asleep"),
        ("/compare?a=<b>x</b>", "which '<b>x</b>' is not"),
        ("/new?example=none", "no example named 'none'"),
    ]:
        expect(visitor.open(path).get_by_role("alert")).to_contain_text(text)

    held = []
    page.route("**/api/v1/library*", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Library", exact=True).click()
    # Playwright runs the handler only while it is being called.
    wait_until(lambda: page.get_by_text("Loading…").is_visible() and held)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("heading", name="Nothing has been tuned yet")).to_be_visible()
    visitor.forgive_failed_requests()


def test_a_job_is_followed_through_a_restart_and_cancelled_by_keyboard(folder, visit):
    server = folder.serve()
    visitor = visit(server)
    page = visitor.open("/jobs")
    server.ask("jobs", LONG_JOB)
    page.get_by_role("link", name="1 matmul").click()
    cancel = page.get_by_role("button", name="Cancel job 1")
    expect(page.locator("h1")).to_have_text("Job 1: matmul")
    cancel.focus()
    trials = page.locator(".statistics > div", has_text="budget").locator(".value")
    expect(trials).not_to_have_text("0")

    server.process.kill()
    server.process.wait()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    before = trials.inner_text()
    server = folder.serve("--http", server.address)
    expect(page.get_by_text("Reconnecting…")).to_be_hidden()
    expect(trials).not_to_have_text(before)
    expect(cancel).to_be_focused()

    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    page.keyboard.press("Escape")
    expect(cancel).to_be_focused()
    assert server.ask("jobs/1")["state"] == "JOB_STATE_RUNNING"
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".heading [role=status]")).to_have_text("cancelled")
    assert server.ask("jobs/1")["state"] == "JOB_STATE_CANCELLED"
    visitor.forgive_failed_requests()


def test_the_list_keeps_the_focus_and_the_fleet_shows_a_loss(folder, visit):
    worker = folder.start("worker", "--listen", "0", "--device", "emulator", "--json")
    address = json.loads(worker.stdout.readline())["address"]
    server = folder.serve("--workers", address)
    visitor = visit(server)
    page = visitor.open("/workers")
    state = page.get_by_role("row", name=address).locator("[data-label=State] .badge")
    expect(state).to_have_text("up")
    worker.kill()
    expect(state).to_have_text("down")

    server.ask("jobs", LONG_JOB)
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_role("link", name="1 matmul").focus()
    server.ask("jobs", LONG_JOB | {"seed": 1})
    expect(page.locator("tbody a")).to_have_text(["#2 matmul", "#1 matmul"])
    expect(page.get_by_role("link", name="1 matmul")).to_be_focused()
    expect(page.get_by_role("row", name="1 matmul")).to_contain_text("worker")
