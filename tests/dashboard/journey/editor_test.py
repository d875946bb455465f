"""The form for a new job."""

import pytest
from playwright.sync_api import expect

from browsing import MATMUL, Folder


@pytest.fixture(scope="module")
def server():
    with Folder() as folder:
        yield folder.serve()


def test_errors_and_shapes_follow_the_typing(server, visit):
    page = visit(server).open("/new")
    editor = page.get_by_label("Program")
    expect(editor).to_have_value(MATMUL)
    editor.fill("# 🙂\ndef f(float(L) X) -> (Y) {\n  Y(i) = X(i + 2) * Typo(i)\n}")
    expect(page.locator(".editor .has-error mark")).to_have_text("Typo")
    expect(page.locator(".editor .lens")).to_contain_text("'Typo' is neither")
    expect(editor).to_have_attribute("aria-invalid", "true")
    page.get_by_role("button", name="Start tuning").click()
    expect(page.get_by_role("alert")).to_contain_text("The program has an error")

    page.get_by_role("button", name="Line 3, column 21").click()
    for _ in "Typo":
        page.keyboard.press("Delete")
    page.keyboard.type("X")
    expect(page.get_by_role("row", name="Y output")).to_contain_text("126")
    expect(page.locator(".editor mark")).to_have_count(0)
    expect(editor).to_be_focused()
    page.get_by_label("L", exact=True).fill("4,096")
    expect(page.get_by_role("row", name="Y output")).to_contain_text("4094")

    typed = editor.input_value()
    page.reload()
    expect(editor).to_have_value(typed)
    page.get_by_label("Example").select_option("softmax")
    expect(page.get_by_label("R", exact=True)).to_be_visible()
    assert page.url.endswith("/new?example=softmax")
    page.go_back()
    expect(editor).to_have_value(typed)
    expect(page.get_by_label("L", exact=True)).to_have_value("4,096")
    assert server.ask("jobs")["jobs"] == []


def test_each_bad_field_is_named_and_nothing_is_lost(server, visit):
    visitor = visit(server)
    page = visitor.open("/new?example=axpy")
    page.get_by_role("button", name="Small").click()
    page.get_by_text("More settings").click()
    for label, bad, message, good in [
        ("N", "1.024", "The size N must be a whole number", " 1 024 "),
        ("Trials", "0", "The number of trials must be", "1"),
        ("Time limit", "soon", "such as 90s, 5m or 1.5h, not 'soon'", "1.5 h"),
        ("Seed", "-1", "The seed must be", "18446744073709551615"),
        ("Template constants", "step", "NAME=TEXT, not 'step'", ""),
        ("Pinned options", "{unroll", "are not JSON", '{"<b>tile</b>": 1}'),
    ]:
        control = page.get_by_label(label, exact=True)
        control.fill(bad)
        page.get_by_role("button", name="Start tuning").click()
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(control).to_be_focused()
        control.fill(good)

    page.get_by_role("button", name="Start tuning").click()
    expect(page.get_by_role("alert")).to_contain_text("<b>tile</b>")
    visitor.forgive_failed_requests()
    page.get_by_label("Pinned options").fill("{“vector_width”: 2}")
    page.get_by_label("GPU").select_option("t4")
    page.keyboard.press("Control+Enter")
    expect(page.locator("h1")).to_have_text("Job 1: axpy")
    request = server.ask("jobs/1")["request"]
    assert request["problem"]["sizes"] == {"N": "1024"}
    assert (request["trials"], request["seconds"], request["target"]) == (1, 5400, "t4")
    assert (request["seed"], request["options"]["vector_width"]) == (str(2**64 - 1), 2)

    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Pinned options")).to_have_value('{"vector_width":2}')
    expect(page.get_by_label("GPU")).to_have_value("t4")
