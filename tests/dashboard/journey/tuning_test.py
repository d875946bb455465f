"""From an empty database to a kernel that runs, by way of the page alone."""

import os
import re
import subprocess
import sys
import tarfile

import numpy
from playwright.sync_api import expect

from browsing import BUILD, ROOT, STAGES, tune, use_stand_in

MARKUP = '<img src=x onerror="document.title=1"><script>alert(1)</script> &amp; </span><b>'
PROGRAM = f"""# {MARKUP}
def product(float(M, K) A, float(K, N) B) -> (C) {{
  C(m, n) +=! A(m, k) * B(k, n)
}}
"""
# What a user writes around the C++ snippet. 0x3c00 is 1 as a float16.
CALLER = """
#include <cstdio>
#include <vector>
extern "C" int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*),
    cuMemAlloc_v2(void*, size_t), cuMemcpyHtoD_v2(void*, const void*, size_t),
    cuMemcpyDtoH_v2(void*, const void*, size_t);

template <typename T>
T* upload(const std::vector<T>& values) {
  T* address = nullptr;
  cuMemAlloc_v2(&address, values.size() * sizeof(T));
  cuMemcpyHtoD_v2(address, values.data(), values.size() * sizeof(T));
  return address;
}

int main() {
  void* context = nullptr;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
  float sums[3] = {}, *d_sums = upload<float>({0, 0, 0});
  int32_t total = 0, *d_total = upload<int32_t>({0});
  const runtime::Kernel kernel = load_class();
  launch_class(kernel, upload(std::vector<uint16_t>(24, 0x3c00)), upload<float>({0.5}),
               upload<int32_t>({10, 20, 30}), d_sums, d_total);
  cuMemcpyDtoH_v2(sums, d_sums, sizeof sums);
  cuMemcpyDtoH_v2(&total, d_total, sizeof total);
  std::printf("%g %g %g %d\\n", sums[0], sums[1], sums[2], total);
}
"""


def expect_markup_as_text(page):
    expect(page.locator("pre.code .line").first).to_have_text(f"# {MARKUP}")
    assert page.locator("main :is(img, script, b)").count() == 0


def download_bundle(page, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download bundle").click()
    with tarfile.open(started.value.path()) as archive:
        archive.extractall(folder.path, filter="data")
    return started.value.suggested_filename.removesuffix(".tar.gz")


def copied(page, what):
    page.get_by_role("button", name=f"Copy {what}", exact=True).click()
    expect(page.get_by_text(f"Copied {what}.")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_a_program_is_submitted_watched_compared_downloaded_and_run(folder, visit):
    visitor = visit(folder.serve())
    page = visitor.open("/")
    page.get_by_role("link", name="Tune an example").click()
    page.get_by_label("Program").fill(PROGRAM)
    for name, value in [("M", "48"), ("K", "16"), ("N", "32"), ("Trials", "5")]:
        page.get_by_label(name, exact=True).fill(value)
    expect(page.get_by_role("row", name="C output")).to_contain_text("48×32")
    expect_markup_as_text(page)
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("button", name="Start tuning").click()

    expect(page.locator("h1")).to_have_text("Job 1: product")
    expect(page.locator(".heading [role=status]")).to_have_text("succeeded")
    expect(page.get_by_role("img", name="Best time against trials")).to_have_accessible_name(
        re.compile("lowest estimated time .* of 5")
    )
    expect_markup_as_text(page)
    page.get_by_role("link", name="Open the top K").click()

    expect(page.locator("h1")).to_have_text("product")
    key = visitor.server.ask("jobs/1")["key"]
    results = visitor.server.ask(f"problems/{key}/top")["results"]
    times = [text.split()[:3] for text in visitor.column("Top K", "Estimated time")]
    assert times == [["≈", f"{each['timing']['median_us']:#.3g}", "µs"] for each in results]
    expect_markup_as_text(page)
    page.get_by_label("Compare rank 1", exact=True).check()
    page.get_by_label("Compare rank 2", exact=True).check()
    page.get_by_role("button", name="Compare", exact=True).click()

    expect(page.locator("h1")).to_have_text("Compare")
    assert page.get_by_role("table", name="Options").locator("ins, del").count() > 0
    while page.locator("button.fold").count():
        page.locator("button.fold").first.click()
    for column, result in zip((2, 4), results, strict=False):
        kernel = visitor.server.ask(f"problems/{key}/kernel?trial={result['trial']}")
        lines = page.locator(f".diff .row > :nth-child({column}):not(.absent)").all_text_contents()
        assert lines == kernel["bundle"]["source"].splitlines()
    assert page.locator(".diff del").count() > 0
    page.get_by_role("link", name="product, rank 2").click()

    bundle = download_bundle(page, folder)
    assert bundle == f"product-{results[1]['trial']}"
    assert page.evaluate("window.neverReloaded")
    random = numpy.random.default_rng(0)
    a, b = (random.integers(1, 9, shape).astype("float32") for shape in [(48, 16), (16, 32)])
    numpy.save(folder.path / "A.npy", a)
    numpy.save(folder.path / "B.npy", b)
    page.get_by_role("link", name="Use it").click()
    command = page.get_by_role("group", name="Shell").locator(".line").last.inner_text().split()
    assert command[:3] == ["tctune", "run", bundle]
    folder.output(*command[1:])
    assert (numpy.load(folder.path / "results/C.npy") == a @ b).all()


def test_the_snippets_fit_their_kernel(folder, visit):
    # The names are keywords and macros of both languages, and names that the snippets use.
    source = """def class(half(R, C) lambda, float np, int32(R) NULL) -> (kernel, new) {
      kernel(r) +=! float(lambda(r, c)) * np
      new +=! NULL(r)
    }"""
    server = folder.serve()
    job = tune(server, source, {"R": 3, "C": 8}, trials=1)
    visitor = visit(server, permissions=["clipboard-read", "clipboard-write"])
    page = visitor.open(f"/problems/{job['key']}/kernels/{job['best']['trial']}?tab=use")
    download_bundle(page, folder)

    script = copied(page, "Python") + "print(kernel_.tolist(), int(new))"
    environment = folder.environment | {
        "PYTHONPATH": str(ROOT / "client/python/src"),
        "TCTUNE_BIN": os.environ["TCTUNE_BIN"],
        "TCTUNE_CACHE": "cache",
    }
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=folder.path, env=environment, capture_output=True
    )
    assert ran.stdout == b"[8.0, 8.0, 8.0] 3\n", ran.stderr

    code = copied(page, "C++")
    assert '{runtime::address_of(d_lambda), "float16", shape_lambda, {}}' in code
    assert "shape_lambda[] = {3, 8};" in code
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-Wall", "-Wextra", "-Werror"]
    compiler += [*os.environ.get("CXXFLAGS", "").split(), "-I", BUILD / "package", "-o", "use"]
    compiler += ["use.cc", BUILD / "codegen/runtime/libtctune_runtime.a"]
    (folder.path / "use.cc").write_text(code + CALLER)
    subprocess.run([*compiler, BUILD / "stand-in/libcuda.so.1"], cwd=folder.path, check=True)
    use_stand_in(folder)
    ran = subprocess.run(["./use"], cwd=folder.path, env=folder.environment, capture_output=True)
    assert ran.stdout == b"4 4 4 60\n", ran.stderr


def test_a_program_of_many_stages_shows_each_of_them(folder, visit):
    server = folder.serve()
    job = tune(server, STAGES, {"M": 32, "N": 16}, trials=6, options={"fusion": 0})
    visitor = visit(server)
    page = visitor.open(f"/jobs/{job['job']}")
    assert len(job["stages"]) == 4
    assert visitor.column("Stages", "Trials") == [str(each["trials_run"]) for each in job["stages"]]
    assert visitor.column("Stages", "Occurs") == ["2×", "1×", "1×", "1×"]
    page.get_by_role("table", name="Stages").get_by_role("link").first.click()
    expect(page.locator(".heading .badge")).to_have_text("stage")

    stored = sum(each["trials_run"] > 0 for each in job["stages"])
    visitor.open("/")
    expect(page.locator("tbody a")).to_have_text(["block"])
    page.get_by_label("Stages").select_option("shown")
    expect(page.locator("tbody a")).to_have_count(1 + stored)
    expect(page.locator("tbody .badge", has_text="stage")).to_have_count(stored)
    visitor.open("/?search=block_")
    page.get_by_role("link", name="include the stages").click()
    expect(page.locator("tbody a")).to_have_count(stored)
    assert server.ask("library?search=is:stage")["total"] == stored > 0

    page = visitor.open(f"/problems/{job['key']}/kernels/{job['best']['trial']}?tab=options")
    assert visitor.column("Options by stage", "Stage") == ["Program"] + [
        f"Stage {number}" for number in range(1, 6)
    ]
    options = page.get_by_role("group", name="JSON").inner_text()
    (folder.path / "block.tc").write_text(STAGES)
    folder.output("compile", "block.tc", "--size", "M=32,N=16", "--options", options, "--out", "k")
    kernel = server.ask(f"problems/{job['key']}/kernel?trial={job['best']['trial']}")
    assert (folder.path / "k/kernel.cu").read_text() == kernel["bundle"]["source"]


def test_a_diff_of_stages_names_only_the_stage_that_changed(folder, visit):
    source = "def two(float(N) X) -> (Y, Z) {\n  Y(i) = X(i) + 1\n  Z(i) = 2 * Y(i)\n}"
    server = folder.serve()
    sides = []
    for width in (1, 4):
        stages = [{"vector_width": 1}, {"vector_width": width}]
        stages = [stage | {"block": [32], "tile": [128]} for stage in stages]
        job = tune(server, source, {"N": 256}, trials=1, options={"fusion": 0, "stages": stages})
        sides.append(f"{job['key']}:{job['best']['trial']}")
    page = visit(server).open(f"/compare?a={sides[0]}&b={sides[1]}")
    rows = page.get_by_role("table", name="Options").locator("tbody tr").all_inner_texts()
    assert [row.split() for row in rows] == [["Stage", "2"], ["vector_width", "1", "4"]]


def test_kernels_of_another_schedule_are_told_apart(folder, visit):
    server = folder.serve()
    for options in [
        {"schedule": "SCHEDULE_GENERAL"},
        *({"tile": [16, 16, 16], "thread_tile": [rows, 1, 4]} for rows in (1, 2)),
    ]:
        pins = {"schedule": "SCHEDULE_TILED"} | options
        job = tune(server, PROGRAM, {"M": 16, "K": 16, "N": 16}, trials=1, options=pins)
    visitor = visit(server)
    visitor.open(f"/problems/{job['key']}")
    mappings = visitor.column("Top K", "Mapping, and changes from it")
    assert "general" in mappings[0]
    assert len(set(mappings)) == len(mappings) == 3
