"""The keyboard, narrow windows and themes."""

from playwright.sync_api import expect

from browsing import NARROW
from screenshots import result_views


def tab_to(page, wanted):
    """Presses Tab until the element has the focus, which must then be visible."""
    expect(wanted).to_be_visible()
    for _ in range(80):
        page.keyboard.press("Tab")
        if wanted.evaluate("element => element === document.activeElement"):
            expect(wanted).to_have_css("outline-style", "solid")
            return
    raise AssertionError("Tab never reached it")


def test_the_keyboard_alone_leads_from_the_library_to_a_comparison(library, visit):
    page = visit(library).open("/")
    tab_to(page, page.get_by_role("button", name="Skip to the content"))
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{library.long_job['key'][:8]} h100")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("1–1 of 1")
    tab_to(page, page.locator("tbody a"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Why it won")).to_be_visible()
    expect(page.locator("main")).to_be_focused()

    tab_to(page, page.get_by_role("link", name="Options"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Options")).to_have_attribute("aria-current", "true")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Compare rank 1", exact=True))
    for key in ("Space", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".side a.name")).to_have_text("matmul, rank 1")
    tab_to(page, page.get_by_role("link", name="Choose rank 2", exact=True))


def test_every_view_fits_a_narrow_window_and_names_its_controls(library, visit):
    visitor = visit(library, viewport=NARROW)
    page = visitor.open("/jobs")
    for name, path in result_views(library, library.long_job).items():
        # In place, as a link does it, which is quicker than loading the page again.
        page.evaluate("path => history.pushState({}, '', path)", path)
        page.evaluate("dispatchEvent(new PopStateEvent('popstate'))")
        visitor.settle()
        assert page.locator(".state.failed").count() == 0, name
        assert page.locator("h1").count() == 1, name
        surplus = page.locator("html").evaluate("html => html.scrollWidth - html.clientWidth")
        assert surplus <= 0, name
        nameless = page.locator("input, select, textarea, canvas").evaluate_all(
            "all => all.filter(each => !each.labels?.length && !each.ariaLabel).length"
        )
        assert nameless == 0, name


def test_the_theme_follows_the_system_until_it_is_chosen(library, visit):
    light, dark = "rgb(245, 246, 247)", "rgb(15, 19, 23)"
    page = visit(library, color_scheme="dark").open("/jobs")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.emulate_media(color_scheme="light")
    expect(page.locator("html")).to_have_css("background-color", light)
    page.get_by_role("button", name="Switch to the dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", dark)
