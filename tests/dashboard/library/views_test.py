"""The views of stored results."""

import csv
import re

from playwright.sync_api import expect

from screenshots import two_kernels

ESTIMATED = "target=h100&kind=estimated"
MEASURED = "target=a100&kind=measured"


def number(text):
    return float(re.search(r"[\d.]+", text.replace(",", ""))[0])


def test_the_library_keeps_its_search_filters_order_and_page_in_the_url(library, visit):
    visitor = visit(library)
    page = visitor.open("/")
    pager = page.get_by_role("navigation", name="Pages")
    expect(pager).to_contain_text("1–50 of 75")
    page.get_by_role("link", name="Next").click()
    expect(pager).to_contain_text("51–75 of 75")
    page.get_by_label("Times").select_option("measured")
    expect(pager).to_contain_text("1–15 of 15")
    assert set(visitor.column("Problems", "GPU")) == {"a100 measured"}

    page.get_by_role("link", name="Roofline").click()
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Roofline")
    entries = library.ask("library?kind=measured&order=roofline")["entries"]
    shares = [100 * entry["ranking"]["roofline_share"] for entry in entries]
    shown = [number(text) for text in visitor.column("Problems", "Roofline")]
    assert all(abs(a - b) <= 0.5 for a, b in zip(shown, shares, strict=True))
    page.keyboard.press("Enter")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Roofline")
    assert [number(text) for text in visitor.column("Problems", "Roofline")] == shown[::-1]

    page.get_by_label("Search").press_sequentially("M=64")
    expect(pager).to_contain_text("1–1 of 1")
    expect(page.get_by_label("Search")).to_be_focused()
    assert page.url.endswith("/?kind=measured&order=roofline&reverse=true&search=M%3D64")
    page.reload()
    expect(pager).to_contain_text("1–1 of 1")
    page.go_back()
    expect(pager).to_contain_text("1–15 of 15")
    expect(page.get_by_label("Search")).to_have_value("")

    page.get_by_label("Times").select_option("")
    expect(page.locator("tr.divider")).to_have_text(["Measured", re.compile("^Estimated")])
    visitor.open("/?search=<b>x</b>&target=<img src=x>")
    expect(page.get_by_role("heading", name="No problem matches")).to_be_visible()
    expect(page.get_by_label("GPU")).to_have_value("<img src=x>")
    assert page.locator("main :is(b, img)").count() == 0


def test_the_top_k_follows_k_and_downloads(library, visit):
    key = library.long_job["key"]
    visitor = visit(library)
    page = visitor.open(f"/problems/{key}?{ESTIMATED}")
    assert visitor.column("Top K", "Rank") == [str(rank) for rank in range(1, 11)]
    page.get_by_label("K", exact=True).fill("120")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Top 120 of")).to_be_visible()
    expect(page.get_by_label("K", exact=True)).to_be_focused()
    page.get_by_role("link", name="Next").click()
    page.reload()
    assert visitor.column("Top K", "Rank") == [str(rank) for rank in range(101, 121)]
    results = library.ask(f"problems/{key}/top?target=h100&k=120")["results"][100:]
    for result, registers, block in zip(
        results, visitor.column("Top K", "Registers"), visitor.column("Top K", "Block"), strict=True
    ):
        profiles = result["launch_profiles"]
        slowest = profiles.index(max(profiles, key=lambda each: each["time_us"]))
        assert number(registers) == profiles[slowest]["registers"]
        assert block.split()[0] == "×".join(map(str, result["launches"][slowest]["block"]))
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    with open(started.value.path(), encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 120

    # A page past the end is the last, and only its own results travel.
    with page.expect_response(re.compile("offset=200")) as asked:
        visitor.open(f"/problems/{key}?{ESTIMATED}&k=9999&page=77")
    assert len(asked.value.json()["results"]) == 34
    assert visitor.column("Top K", "Rank") == [str(rank) for rank in range(201, 235)]
    visitor.open(f"/compare?from={key}:estimated:h100&page=77")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("221–234 of 234")


def test_measurements_show_intervals_ties_and_staleness(library, visit):
    key = library.long_job["key"]
    results = library.ask(f"problems/{key}/top?target=a100&k=30")["results"]
    assert results[1]["tied"] and results[-1]["stale"]
    visitor = visit(library)
    page = visitor.open(f"/problems/{key}?{MEASURED}&k=30")
    expect(page.locator("[data-key='Against the runner-up']")).to_contain_text("A tie")
    expect(page.locator("[data-key='Against the default']")).to_contain_text("A tie")
    # A stale result is tied with the winner under the old driver, not with this one.
    assert any(each["tied"] and each["stale"] for each in results)
    assert visitor.column("Top K", "Rank") == [
        f"{'=' if each['tied'] and not each['stale'] else ''}{each['rank']}" for each in results
    ]
    mappings = visitor.column("Top K", "Mapping, and changes from it")
    assert ["stale" in text for text in mappings] == [each["stale"] for each in results]
    expect(page.locator(".top-k .card-foot")).to_contain_text(results[-1]["stale_reasons"][0])
    timing = results[0]["timing"]
    interval = f"{timing['low_us']:#.3g} µs to {timing['high_us']:#.3g} µs"
    assert visitor.column("Top K", "95% interval")[0] == interval
    expect(page.locator(".figure.estimated")).to_have_count(0)


def test_no_estimated_time_goes_unmarked(library, visit):
    key, job = library.long_job["key"], library.long_job["job"]
    a, b = two_kernels(library, library.long_job)
    visitor = visit(library)
    for path in [
        f"/problems/{key}?{ESTIMATED}",
        f"/problems/{key}?{ESTIMATED}&tab=options",
        f"/problems/{key}/kernels/{a}?tab=plan",
        f"/compare?a={key}:{a}&b={key}:{b}",
        f"/jobs/{job}",
        "/?kind=estimated",
    ]:
        page = visitor.open(path)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        expect(page.locator("details:not(:has(table))")).to_have_count(0)
        # What the roofline allows is neither kind of time.
        text = re.sub(r"which allows \S+", "", page.locator("main").inner_text())
        marks = re.findall(r"(≈\s)?[\d.,]+\s[µm]s", text)
        assert marks and all(marks), path
        assert "estimated" in page.title() or path.startswith("/?")

    measured = library.ask(f"problems/{key}/top?target=a100&k=1")["results"][0]["trial"]
    page = visitor.open(f"/compare?a={key}:{a}&b={key}:{measured}")
    expect(page.locator(".notice")).to_have_text(re.compile("^B is measured and A is an estimate"))


def test_the_verdict_plots_and_failures_agree_with_the_trials(library, visit):
    key = library.long_job["key"]
    visitor = visit(library)
    page = visitor.open(f"/problems/{key}?{ESTIMATED}")
    first, second = library.ask(f"problems/{key}/top?target=h100&k=2")["results"]
    verdict = page.locator("[data-key='Why it won']")
    slowest = max(first["launch_profiles"], key=lambda each: each["time_us"])
    expect(verdict).to_contain_text(slowest["limit"].split(";")[0], ignore_case=True)
    saving = 100 * (1 - first["timing"]["median_us"] / second["timing"]["median_us"])
    said = verdict.locator("[data-key='Against the runner-up'] .figure").inner_text()
    assert abs(number(said) - saving) <= 0.5

    for tab, names in [
        ("Top K", ["Best time against trials", "Roofline"]),
        ("Options", ["tile", "unroll", "vector_width"]),
        ("Sizes and GPUs", ["Measured time across", "Estimated time across"]),
    ]:
        page.get_by_role("link", name=tab).click()
        visitor.settle()
        for name in names:
            plot = page.get_by_role("img", name=re.compile(rf"^{name}\b.*\d"))
            plot.scroll_into_view_if_needed()
            expect(plot).to_have_attribute("data-drawn", "true")

    page.get_by_role("link", name="Failures 26").click()
    expect(page.get_by_role("heading", name="26 of 260 trials failed")).to_be_visible()
    assert visitor.column("Failed trials", "Trials") == ["9", "9", "8"]
    assert sorted(visitor.column("Failed trials", "Outcome")) == ["infeasible"] * 2 + ["timeout"]


# Where the history plot first has the colour of the default mapping's mark.
FIND_DEFAULT = """canvas => {
  const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const at = data.findIndex((red, index) =>
    index % 4 === 0 && red === 0xc2 && data[index + 1] === 0x41 && data[index + 2] === 0x7a) / 4;
  return {x: at % width, y: Math.floor(at / width) + 3};
}"""


def test_a_point_in_a_plot_leads_to_its_kernel(library, visit):
    key, job = library.long_job["key"], library.long_job["job"]
    page = visit(library).open(f"/jobs/{job}")
    plot = page.locator("canvas[data-drawn]")
    plot.click(position=plot.evaluate(FIND_DEFAULT))
    default = library.ask(f"jobs/{job}/table")["default_trial"]
    expect(page).to_have_url(f"/problems/{key}/kernels/{default}")
    expect(page.get_by_role("group", name="kernel.cu").locator(".hljs-built_in")).to_contain_text(
        ["__global__"]
    )


def test_results_of_two_problems_can_be_picked_and_compared(library, visit):
    visitor = visit(library)
    page = visitor.open("/compare")
    for search in ("M=64 h100", "M=65 h100"):
        page.get_by_label("Find a problem").fill(search)
        expect(page.get_by_role("navigation", name="Pages")).to_contain_text("of 3")
        page.get_by_role("table", name="Problems").get_by_role("link").first.click()
        page.get_by_role("link", name="Choose rank 1", exact=True).click()
        visitor.settle()  # until then the links are those for choosing the same side
        if "64" in search:
            page.get_by_role("link", name="Another problem").click()
    expect(page.locator(".notice")).to_contain_text("They solve different problems.")
    expect(page.locator(".side .sizes")).to_contain_text(["M=64", "M=65"])
    page.get_by_role("link", name="Swap A and B").click()
    expect(page.locator(".side .sizes")).to_contain_text(["M=65", "M=64"])
