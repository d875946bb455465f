"""What the routes of docs/http.md answer."""

import contextlib
import csv
import io
import json
import re
import shutil
import sqlite3
import struct
import subprocess
import tarfile
import unittest

from served import DOUBLE, MATMUL, PATIENCE, ROOT, Folder


class Programs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = cls.enterClassContext(Folder())
        cls.server = cls.folder.serve()

    def diagnose(self, source, **problem):
        return self.server.ask("diagnose", {"problem": {"source": source, **problem}})

    def test_inspect_answers_as_the_command_line_does(self):
        printed = self.folder.output(
            "inspect", ROOT / "examples/matmul.tc", "--size", "M=2,K=3,N=4", "--json"
        )
        body = {"problem": {"source": MATMUL, "sizes": {"M": 2, "K": 3, "N": "4"}}}
        self.assertEqual(self.server.ask("inspect", body), json.loads(printed))
        for encoding in ["utf-8-sig", "utf-16"]:
            answer = self.server.ask("inspect", json.dumps(body).encode(encoding))
            self.assertEqual(answer["flops"], "48")

    def test_an_error_has_its_place(self):
        source = "def f(float(N) X) -> (Y) {\r\n  # é\r\n  Y(i) = x(i)\r\n}"
        answer = self.diagnose(source, sizes={"N": 4}, filename="a:1:2: b.tc")
        self.assertEqual((answer["error"]["line"], answer["error"]["column"]), (3, 10))
        self.assertRegex(answer["error"]["message"], r"\A[^\n:]*'x'[^\n]*\Z")
        self.assertEqual(answer["inspection"]["name"], "f")

        answer = self.diagnose("def f(float(N) X")
        self.assertEqual((answer["error"]["line"], answer["error"]["column"]), (1, 17))
        self.assertNotIn("inspection", answer)
        self.assertIn("N", self.diagnose(DOUBLE, sizes={"N": 0})["error"]["message"])

    def test_shapes_come_once_the_sizes_are_there(self):
        answer = self.diagnose(MATMUL, sizes={"M": 2, "gone": 1})
        self.assertNotIn("error", answer)
        self.assertEqual(answer["size_names"], ["M", "K", "N"])
        self.assertEqual(answer["inspection"]["signature"]["outputs"], ["C"])
        self.assertEqual(answer["inspection"]["outputs"], [])
        answer = self.diagnose(MATMUL, sizes={"M": 2, "K": 3, "N": 4, "gone": 1})
        self.assertEqual(answer["inspection"]["outputs"][0]["shape"], [2, 4])

    def test_a_warning_has_its_place(self):
        source = "def f(bool(N) X) -> (Y) {\n  Y +=! X(i) }"
        [warning] = self.diagnose(source, sizes={"N": 4})["warnings"]
        self.assertEqual(warning["line"], 2)
        self.assertIn("a sum of bools", warning["message"])

    def test_every_example_is_right_at_both_sizes(self):
        examples = self.server.ask("examples")["examples"]
        files = sorted((ROOT / "examples").glob("*.tc"), key=lambda file: file.stem)
        self.assertEqual([example["name"] for example in examples], [file.stem for file in files])
        for example, file in zip(examples, files, strict=True):
            problem = example["problem"]
            self.assertEqual(problem["source"], file.read_text())
            large = self.server.ask("inspect", {"problem": problem})
            problem["sizes"] = example["small_sizes"]
            small = self.server.ask("inspect", {"problem": problem})
            self.assertGreater(int(large["min_bytes"]), int(small["min_bytes"]))

    def test_an_empty_library_is_no_error(self):
        self.assertEqual(self.server.ask("library"), {"entries": [], "total": 0, "targets": []})

    def test_bad_requests_name_their_cause(self):
        for path, body, words in [
            ("library?sort=gain", None, "400 .*no parameter 'sort'.* order, "),
            (
                "library?order=speed",
                None,
                "400 .*one of recent, name, time, gain, roofline, trials",
            ),
            ("library?offset=-1", None, "400 .*offset must not be below 0"),
            ("library?page_size=0", None, "400 .*page_size"),
            ("library?page_size=3000000000", None, "400 .*page_size must be a whole number"),
            ("library?reverse=maybe", None, "400 .*reverse must be true or false"),
            ("library?target=a&target=b", None, "400 .*target is given twice"),
            ("library?search=%FF", None, "400 .*search is not UTF-8"),
            ("library?search=" + "a+" * 17, None, "400 .*17 words"),
            ("server?x=1", None, "400 .*takes none"),
            ("jobs/7?job=8", None, "400 .*no parameter 'job'"),
            ("rankings/x/table", None, "400 .*ranking must be a whole number"),
            ("rankings/7/table", None, "404 NOT_FOUND: there is no ranking 7"),
            ("jobs/7/table", None, "404 NOT_FOUND: there is no job 7"),
            ("jobs/7/watch", None, "404 NOT_FOUND: there is no job 7"),
            ("jobs/7/cancel", b"", "404 NOT_FOUND: there is no job 7"),
            ("problems/abc/top.csv", None, "404 NOT_FOUND: there is no problem abc"),
            ("problems/abc/kernel?nearest=true", None, "400 .*no parameter 'nearest'"),
            ("problems/abc/kernel?rank=1&trial=2", None, "400 .*rank or trial, not both"),
            ("nothing", None, "404 NOT_FOUND"),
            ("inspect", None, "405 .*only POST"),
            ("inspect", b"{", "400 INVALID_ARGUMENT: the body: "),
            ("inspect", b"[" * 100000, "400 INVALID_ARGUMENT: the body: "),
            ("inspect", {"program": 1}, "400 .*program"),
            ("inspect", {"problem": {"source": "def"}}, "400 .*<source>:1:4: error"),
            ("jobs?trials=3", {}, "400 .*no parameter 'trials'"),
        ]:
            with self.subTest(path=path):
                self.assertRegex(self.server.error(path, body), "^" + words)


def field(number, value):
    """A Protobuf field whose length is below 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def npy(values):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(values)},), }}"
    start = b"\x93NUMPY\x01\x00\x76\x00" + header.ljust(117).encode() + b"\n"
    return start + struct.pack(f"<{len(values)}f", *values)


class Results(unittest.TestCase):
    NAME = "twice_" + "n" * 100
    MODEL = '=1+1,"x";@SUM(1)'

    @classmethod
    def setUpClass(cls):
        cls.folder = cls.enterClassContext(Folder())
        cls.server = cls.folder.serve()
        cls.problem = {"source": DOUBLE.replace("twice", cls.NAME), "sizes": {"N": 4096}}
        cls.problem |= {"filename": "f.tc", "numerics": "NUMERICS_STRICT"}
        cls.target = json.dumps({"base": "a100", "model": cls.MODEL})
        request = {"problem": cls.problem, "target": cls.target, "trials": 4, "keep": 1}
        started = cls.server.ask("jobs", request)
        cls.steps = cls.server.watch(started["job"], "?after_trial=0")
        cls.job = cls.steps[-1]["job"]
        cls.path = f"problems/{cls.job['key']}"
        cls.on_target = f"target={cls.job['device']['target']['name']}"
        cls.top = cls.server.ask(f"{cls.path}/top?{cls.on_target}")["results"]

    def copy(self):
        """A server on a copy of the database, and a connection to change that with."""
        folder = self.enterContext(Folder())
        self.folder.output("backup", folder.path / "tctune.db")
        database = sqlite3.connect(folder.path / "tctune.db")
        return folder.serve(), self.enterContext(contextlib.closing(database))

    def test_a_watch_has_every_trial_once_and_ends_with_the_job(self):
        self.assertEqual(self.job["state"], "JOB_STATE_SUCCEEDED")
        watched = [trial["id"] for step in self.steps for trial in step["trials"]]
        listed = self.server.ask(f"jobs/{self.job['job']}/trials")["trials"]
        self.assertEqual(watched, [trial["id"] for trial in listed])
        self.assertEqual(len(watched), 4)

    def test_a_key_and_a_text_give_the_same(self):
        request = {"problem": self.problem, "target": self.target}
        self.assertEqual(self.server.ask("top", request)["results"], self.top)
        kernel = self.server.ask(f"{self.path}/kernel?{self.on_target}")
        self.assertEqual(self.server.ask("kernel", request), kernel)
        self.assertTrue(kernel["bundle"]["cubin"])
        kernel["bundle"] |= {"ptx": "", "cubin": ""}
        light = self.server.ask(f"{self.path}/kernel?trial={self.top[0]['trial']}&binaries=false")
        self.assertEqual(light, kernel)

    def test_the_library_has_the_best_the_gain_and_the_roofline(self):
        library = self.server.ask("library?search=TWICE,n%3D4096&kind=estimated&target=")
        [entry] = library["entries"]
        problem = self.server.ask(self.path)
        self.assertEqual(problem["problem"]["source"], self.problem["source"])
        self.assertEqual([entry["ranking"]], problem["rankings"])
        self.assertEqual((entry["sizes"], library["total"]), ({"N": "4096"}, 1))
        ranking, best = entry["ranking"], self.top[0]
        self.assertEqual(ranking["best_us"], best["timing"]["median_us"])
        self.assertEqual(ranking["gain"], best["gain"])
        bandwidth = self.job["device"]["target"]["memory_gigabytes_per_second"]
        self.assertAlmostEqual(ranking["roofline_share"], best["gigabytes_per_second"] / bandwidth)
        self.assertEqual(self.server.ask("library?kind=TIMING_KIND_MEASURED")["total"], 0)
        for search, total in [
            ("N=40", 0),
            ("-twice", 0),
            ("-N=4096", 0),
            ("twice+-N=40+-is:stage+-", 1),
        ]:
            self.assertEqual(self.server.ask(f"library?search={search}")["total"], total, search)

    def test_the_roofline_has_the_units_that_the_program_can_use(self):
        folder = self.enterContext(Folder())
        server = folder.serve()
        matvec = "def f(half(M, K) A, half(K) X) -> (Y) { Y(m) +=! A(m, k) * X(k) }"
        for source, numerics, arithmetic in [
            (MATMUL, "STRICT", "float32"),
            (MATMUL, "TF32", "tf32"),
            (MATMUL.replace("float", "half"), "STRICT", "tensor"),
            (MATMUL.replace("float", "double"), "FAST", "float64"),
            (matvec, "FAST", "float32"),
        ]:
            sizes = {name: 16 for name in "MKN" if name in source}
            problem = {"source": source, "sizes": sizes, "numerics": "NUMERICS_" + numerics}
            job = server.ask("jobs", {"problem": problem, "trials": 1, "target": "h100"})
            server.watch(job["job"])
            [ranking] = server.ask(f"problems/{job['key']}")["rankings"]
            self.assertEqual(ranking["roofline"]["arithmetic"], arithmetic)

    def test_a_table_has_each_trial_in_each_column(self):
        table = self.server.ask(f"jobs/{self.job['job']}/table")
        self.assertEqual(self.server.ask(f"rankings/{table['ranking']}/table"), table)
        self.assertEqual((table["kind"], table["more"]), ("TIMING_KIND_ESTIMATED", False))
        trials = self.server.ask(f"jobs/{self.job['job']}/trials")["trials"]
        self.assertEqual(table["trials"], [trial["id"] for trial in trials])
        times = [trial["profile"]["timing"]["median_us"] for trial in trials]
        self.assertEqual(table["times_us"], times)
        self.assertEqual([table["default_trial"]], [t["id"] for t in trials if t["is_default"]])
        [block] = [column for column in table["options"] if column["name"] == "block"]
        self.assertEqual(
            [block["values"][choice] for choice in block["choices"]],
            ["x".join(map(str, trial["options"]["block"])) for trial in trials],
        )
        page = self.server.ask(f"jobs/{self.job['job']}/table?page_size=2&after_trial=1")
        self.assertEqual((page["trials"], page["more"]), (["2", "3"], True))

    def test_failures_are_grouped_whatever_their_numbers(self):
        server, database = self.copy()
        stage = b"\x82\x01\x02" + field(9, 1)
        for outcome, reason, options in [
            (3, "float32 is wrong\nin line 3", field(3, 3) + stage),
            (4, "out0[12, 3] is -1.5e-07, not 2.", field(7, 16)),
            (4, "out0[0, 411] is 33, not 0x7f.", field(7, 2)),
        ]:
            record = field(3, options) + field(4, outcome) + field(5, reason.encode())
            database.execute(
                "INSERT INTO trials (ranking, job, generator, nvrtc, source_hash, outcome, ranked, "
                "created, record) VALUES (1, 1, 0, '', '', ?, 0, 0, ?)",
                (outcome, record),
            )
        database.commit()
        table = server.ask("rankings/1/table?after_trial=4")
        self.assertEqual(table["times_us"], [0, 0, 0])
        self.assertEqual(
            [list(group.values()) for group in table["failures"]],
            [
                [
                    "OUTCOME_WRONG_RESULT",
                    "out0[#, #] is #, not #.",
                    "out0[12, 3] is -1.5e-07, not 2.",
                    ["6", "7"],
                ],
                ["OUTCOME_COMPILE_ERROR", "float32 is wrong", "float32 is wrong", ["5"]],
            ],
        )
        self.assertEqual(
            table["options"],
            [
                {"name": "schedule", "values": ["tiled"], "choices": [0, -1, -1]},
                {"name": "unroll", "values": ["2", "16"], "choices": [-1, 1, 0]},
                {"name": "stages[0].use_shared_memory", "values": ["true"], "choices": [0, -1, -1]},
            ],
        )
        failed = server.ask(f"{self.path}/trials?outcomes=compile_error,timeout")["trials"]
        self.assertEqual([listed["trial"]["id"] for listed in failed], ["5"])

    def test_any_k_comes_in_one_answer(self):
        server, database = self.copy()
        database.executemany(
            "INSERT INTO trials (ranking, job, generator, nvrtc, source_hash, outcome, time_us, "
            "ranked, created, record) SELECT ranking, job, generator, nvrtc, ?, outcome, time_us, "
            "ranked, created, record FROM trials WHERE id = 1",
            [(str(number),) for number in range(1100)],
        )
        database.commit()
        top = server.ask(f"{self.path}/top?{self.on_target}&k=1050")
        self.assertEqual([result["rank"] for result in top["results"]], list(range(1, 1051)))
        self.assertEqual(top["next_page_token"], "")
        for offset in (3, 1000, 1020, 2000):
            rest = server.ask(f"{self.path}/top?{self.on_target}&k=1050&offset={offset}")
            self.assertEqual(rest, top | {"results": top["results"][offset:]})
        self.assertRegex(server.error(f"{self.path}/top?offset=-1"), "^400 .*offset must not")
        rows = server.fetch(f"{self.path}/top.csv?{self.on_target}&k=99999").body.splitlines()
        self.assertEqual(len(rows), 1 + 1100 + len(self.top))

    def test_text_stays_text_in_the_csv(self):
        response = self.server.fetch(f"{self.path}/top.csv?{self.on_target}")
        self.assertEqual(
            response.headers["Content-Disposition"],
            f'attachment; filename="{self.NAME[:64]}-top.csv"',
        )
        rows = list(csv.DictReader(io.StringIO(response.body.decode(), newline=""), strict=True))
        for row, result in zip(rows, self.top, strict=True):
            self.assertNotIn(None, [*row, *row.values()])
            self.assertEqual(row["gpu"], "'=1+1,\"x\";'@SUM(1)")
            self.assertEqual((row["name"], row["timing"]), (self.NAME, "estimated"))
            self.assertEqual(float(row["median_us"]), result["timing"]["median_us"])
            [launch] = result["launches"]
            self.assertEqual(row["block"], "x".join(map(str, launch["block"])))
            self.assertEqual(json.loads(row["options"])["block"], result["options"]["block"])
            self.assertEqual(row["artifact"], result["artifact"])

    def test_a_bundle_that_was_not_kept_unpacks_and_runs(self):
        result = self.top[1]
        self.assertFalse(result["bundle_kept"])
        name = f"{self.NAME[:64]}-{result['trial']}"
        response = self.server.fetch(f"{self.path}/bundle.tar.gz?trial={result['trial']}")
        self.assertIn(f'"{name}.tar.gz"', response.headers["Content-Disposition"])
        with tarfile.open(fileobj=io.BytesIO(response.body)) as archive:
            self.assertEqual(len(archive.getnames()), 5)
        subprocess.run(["tar", "xz"], input=response.body, cwd=self.folder.path, check=True)

        (self.folder.path / "f.tc").write_text(self.problem["source"])
        self.folder.output(*f"fetch f.tc --size N=4096 --trial {result['trial']} --out f".split())
        for file in ["manifest.json", "kernel.cu", "kernel.ptx", "kernel.cubin"]:
            unpacked, fetched = (self.folder.path / folder / file for folder in [name, "f"])
            self.assertEqual(unpacked.read_bytes(), fetched.read_bytes())
        (self.folder.path / "x.npy").write_bytes(npy(range(4096)))
        self.folder.output(*f"run {name} --device emulator --input X=x.npy --out out".split())
        outputs = struct.unpack("<4096f", (self.folder.path / "out/Y.npy").read_bytes()[-16384:])
        self.assertEqual(outputs, tuple(range(0, 8192, 2)))


class Manual(unittest.TestCase):
    @unittest.skipUnless(shutil.which("curl") and shutil.which("jq"), "it needs curl and jq")
    def test_every_example_works(self):
        folder = self.enterContext(Folder())
        server = folder.serve()
        manual = (ROOT / "docs/http.md").read_text()
        script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
        self.assertEqual(re.findall(r"\w+://[^/]*", script), ["http://127.0.0.1:50080"])
        (folder.path / ".curlrc").write_text('fail\nshow-error\nnoproxy = "*"\n')
        (folder.path / "ci.token").write_text("any")
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script.replace("127.0.0.1:50080", server.address)],
            cwd=folder.path,
            env=folder.environment | {"CURL_HOME": str(folder.path)},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        # jq prints null for a field that is not there. Only a job's first steps lack a best.
        self.assertNotIn("null", done.stdout.replace('"best":null', ""))
        for text in ["JOB_STATE_SUCCEEDED", "def matmul_grad", "__global__", '"column": 39']:
            self.assertIn(text, done.stdout)
        self.assertTrue((folder.path / "matmul-top.csv").is_file())
        self.assertEqual(len(list(folder.path.glob("matmul-*/kernel.cubin"))), 1)
