#!/usr/bin/env python3
"""Runs clang-tidy on every core, skipping files that have passed before.

usage: .ci/tidy.py BUILD_FOLDER FILE...

A pass is remembered under a hash of the file, every header that it includes, its flags, the
configuration and clang-tidy's version. The checkout's path is left out, so checkouts share passes.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tctune" / "tidy"
KEEP_SECONDS = 60 * 24 * 3600


def clang_arguments(command):
    """Drops GCC's precompiled header, which clang cannot read."""
    words = [word for word in shlex.split(command) if word != "-Winvalid-pch"]
    for index, word in enumerate(words):
        if word.endswith("cmake_pch.hxx") and words[index - 1] == "-include":
            return words[: index - 1] + words[index + 1 :]
    return words


def compile_commands(build, files):
    """One command for each file: the first, where several targets compile it."""
    known = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        known.setdefault(Path(entry["file"]).resolve(), entry)
    missing = [str(file) for file in files if file not in known]
    if missing:
        sys.exit("No target compiles " + ", ".join(missing))
    return [
        {
            "directory": known[file]["directory"],
            "file": str(file),
            "arguments": clang_arguments(known[file]["command"]),
        }
        for file in files
    ]


def includes_by_file(tidy, database):
    """What each file reads, itself first. One that does not preprocess is left out."""
    rules = subprocess.run(
        [tidy.with_name("clang-scan-deps"), f"--compilation-database={database}"],
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    ).stdout
    includes = {}
    for rule in rules.replace("\\\n", " ").splitlines():
        words = re.findall(r"(?:\\ |\S)+", rule.partition(": ")[2])
        paths = [word.replace("\\ ", " ") for word in words]
        if paths:
            includes[str(Path(paths[0]).resolve())] = paths
    return includes


@functools.cache
def file_hash(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def pass_marker(entry, includes, version):
    folders = [folder for folder in Path(entry["file"]).parents if folder.is_relative_to(ROOT)]
    configs = [folder / ".clang-tidy" for folder in folders if (folder / ".clang-tidy").exists()]
    contents = [
        f"{path} {file_hash(path)}" for path in [Path(__file__).resolve(), *configs, *includes]
    ]
    text = "\n".join([version, *entry["arguments"], *contents]).replace(str(ROOT), "")
    return CACHE / hashlib.sha256(text.encode()).hexdigest()


def lint(tidy, folder, file, marker):
    start = time.monotonic()
    result = subprocess.run(
        [tidy, "-p", folder, "--quiet", file], capture_output=True, text=True, check=False
    )
    report = f"{time.monotonic() - start:5.1f} s  {os.path.relpath(file, ROOT)}\n"
    if result.returncode != 0:
        report += result.stdout + result.stderr
    elif marker:
        marker.touch()
    print(report, end="", flush=True)
    return result.returncode == 0


def forget_old_passes():
    for marker in CACHE.iterdir():
        if time.time() - marker.stat().st_mtime > KEEP_SECONDS:
            marker.unlink(missing_ok=True)


def main(build, files):
    tidy = Path(shutil.which("clang-tidy") or sys.exit("clang-tidy is not installed")).resolve()
    version = subprocess.check_output([tidy, "--version"], text=True).split("Default target")[0]
    entries = compile_commands(build, files)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "compile_commands.json"
        database.write_text(json.dumps(entries))
        includes = includes_by_file(tidy, database)
        jobs = []
        for entry in entries:
            read = includes.get(entry["file"])
            marker = read and pass_marker(entry, read, version)
            if marker and marker.exists():
                marker.touch()
            else:
                jobs.append((entry["file"], marker))
        # The heaviest first, so that no core is left to finish alone.
        jobs.sort(key=lambda job: -len(includes.get(job[0], [])))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = list(pool.map(lambda job: lint(tidy, folder, *job), jobs))
    forget_old_passes()
    print(
        f"clang-tidy checked {len(jobs)} files and found faults in {passed.count(False)}; "
        f"{len(entries) - len(jobs)} more were unchanged since they passed"
    )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), [Path(file).resolve() for file in sys.argv[2:]]))
