"""What a run with conflicts and a finding sends to its model, against what the first release sends.

It has the shape of a real run on pallets/click. Three tasks each add a parameter type at one place in a
source file, its tests, a docs page and the changelog, and the reviewer finds one fault. Both releases run
the built-in agent on default settings, with one check. The model is scripted, and answers both from their
requests alone. A token is four characters of a request's body.
"""

import json
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.lab import ROOT, Lab, plan, timed, verify
from scripts.benchmarks.streaming import BUILT_IN, served_by
from scripts.benchmarks.table import Figure, Row
from tests.support.model_server import Call, ModelServer, Say, Seen, call

FIRST_RELEASE = "9356e1a"
NEW_TYPES = ("Regex", "Duration", "Email")
OLD_TYPES = ("Choice", "Range", "File")
FAULT, MENDED = "Email.pattern.match(", "Email.pattern.fullmatch("
FINDING = "`match` accepts a value that only starts with a valid one. Use `fullmatch`."

PROMPT = (
    "Add the parameter type {name} to params/types.py. It takes a string from the command line, checks the "
    "whole of it and fails with a message that names the value. Follow the types that are there: derive from "
    "ParamType, set `name` and override `convert`. Add tests for a valid and an invalid value to "
    "tests/test_types.py, describe the type in docs/api.md and add a line to CHANGES.md."
)
CLASS = '''class {name}(ParamType):
    """A {lower} that is given on the command line.

    The value is stripped first. One that is not a {lower} is a usage error, whose message names it.
    """

    name = "{lower}"
    pattern = re.compile(r"{lower}-[0-9]+")

    def convert(self, value: str) -> str:
        text = value.strip()
        if not {name}.pattern.fullmatch(text):
            self.fail(f"{{value!r}} is not a valid {lower}.")
        return text


'''
TEST = """class {name}Test(unittest.TestCase):
    def test_a_valid_{lower}_is_stripped(self):
        self.assertEqual(types.{name}().convert(" {lower}-1 "), "{lower}-1")

    def test_an_invalid_{lower}_is_refused(self):
        with self.assertRaisesRegex(ValueError, "not a valid {lower}"):
            types.{name}().convert("nonsense")


"""
SECTION = """### {name}

`{name}` converts a {lower} that is given on the command line. A value that is not a {lower} is a usage error.

"""
ENTRY = "- Add the parameter type `{name}`.\n"
BASE_CLASS = """import re


class ParamType:
    def fail(self, message: str) -> None:
        raise ValueError(message)


"""


@dataclass(frozen=True)
class File:
    """A file to which each type adds a block, right before its end."""

    path: str
    start: str
    block: str
    end: str

    def block_of(self, name: str) -> str:
        return self.block.format(name=name, lower=name.lower())


FILES = (
    File(
        "params/types.py",
        BASE_CLASS,
        CLASS,
        "def convert_all(kind, values):\n    return [*map(kind, values)]\n",
    ),
    File(
        "tests/test_types.py",
        "import unittest\n\nfrom params import types\n\n\n",
        TEST,
        'if __name__ == "__main__":\n    unittest.main()\n',
    ),
    File(
        "docs/api.md", "# API\n\n## Types\n\n", SECTION, "## Exceptions\n\nA usage error is a `ValueError`.\n"
    ),
    File("CHANGES.md", "# Changes\n\n## Unreleased\n\n", ENTRY, "\n## 1.0\n\n- The first release.\n"),
)
CHECK = f"{Path(sys.executable).resolve()} -B -m unittest -q tests/test_types.py"
_HUNK = re.compile(r"^<{7} .*?\n(.*?)(?:^\|{7} .*?)?^={7}\n(.*?)^>{7} .*?\n", re.DOTALL | re.MULTILINE)


class ScriptedModel:
    """Writes, reviews and resolves with as few calls as a capable model needs."""

    def __init__(self) -> None:
        self._side_by_side = threading.Barrier(len(NEW_TYPES), timeout=300)

    def __call__(self, seen: Seen) -> Say:
        name = re.findall(r"Add the parameter type (\w+) to", seen.prompt)[0]
        if "write" not in seen.tools:
            return _review(seen)
        roles = [message["role"] for message in seen.messages]
        asked = len(roles) - 1 - roles[::-1].index("user")
        turn = roles[asked:].count("assistant")
        if roles.count("user") == 1:
            self._side_by_side.wait()
            return _write(name, turn)
        if FINDING in (news := str(seen.messages[asked]["content"])):
            mend = call("edit", path=FILES[0].path, old=FAULT, new=MENDED)
            return [mend, call("bash", command=CHECK), _done(name)][turn]
        return _resolve(name, news, turn, seen.results)


def _write(name: str, turn: int) -> Say:
    reads = [Call("read", {"path": file.path}) for file in FILES]
    edits = [
        Call("edit", {"path": file.path, "old": file.end, "new": block + file.end})
        for file in FILES
        for block in [file.block_of(name).replace(MENDED, FAULT)]
    ]
    return [Say(calls=reads), Say(calls=edits), call("bash", command=CHECK), _done(name)][turn]


def _resolve(name: str, news: str, turn: int, results: list[str]) -> Say:
    """Read the files that the message names, and keep both sides of each conflict."""
    paths = [
        file.path for file in FILES if file.path in news.partition("conflicts with")[2].partition(". ")[0]
    ]
    if turn == 0:
        return Say(calls=[Call("read", {"path": path}) for path in paths])
    if turn > 1:
        return call("finish", status="ok", summary="Kept both sides.")
    edits = []
    for path, result in zip(paths, results[-len(paths) :], strict=True):
        text = "".join(f"{line}\n" for line in re.findall(r"^ *\d+\t(.*)", result, re.MULTILINE))
        gap = "\n" if path == "docs/api.md" else ""
        for hunk in _HUNK.finditer(text):
            edits.append(Call("edit", {"path": path, "old": hunk[0], "new": hunk[1] + gap + hunk[2]}))
    return Say(calls=edits)


def _done(name: str) -> Say:
    subject = f"Add the parameter type {name}"
    return call("finish", status="ok", summary=f"{subject}, with tests and docs.", commit_message=subject)


def _review(seen: Seen) -> Say:
    if not re.search(rf"^\+.*{re.escape(FAULT)}", seen.prompt, re.MULTILINE):
        return call("finish", status="ok", verdict="approve")
    finding = {"path": FILES[0].path, "severity": "major", "message": FINDING}
    return call("finish", status="ok", verdict="request_changes", findings=[finding])


def _is_whole_review(seen: Seen) -> bool:
    """Whether a reviewer is sent a diff that adds its task's class, tests, section and changelog line."""
    name = re.findall(r"Add the parameter type (\w+) to", seen.prompt)[0]
    first_lines = (file.block_of(name).partition("\n")[0] for file in FILES)
    return "write" not in seen.tools and all(f"\n+{line}\n" in seen.prompt for line in first_lines)


@dataclass(frozen=True)
class Replay:
    requests: list[Seen]
    landed: int

    @property
    def tokens(self) -> Figure:
        note = f"calls: {len(self.requests)}, landed: {self.landed} of {len(NEW_TYPES)}"
        return Figure(sum(len(seen.text) for seen in self.requests) / 4, "tokens", note)

    @property
    def whole_reviews(self) -> Figure:
        reviews = sum("write" not in seen.tools for seen in self.requests)
        return Figure(sum(map(_is_whole_review, self.requests)), "reviews", f"of {reviews} in all")


def tokens(lab: Lab) -> Iterator[Row]:
    """The input tokens of three tasks that add at one place, with one finding, against the first release."""
    now = first = patient = _replay(lab, ROOT)
    verify(now.landed == len(NEW_TYPES), "some tasks did not land")
    if not lab.small:  # That only shows that the replay works, and compares it with itself.
        package = _first_release(lab)
        first, patient = _replay(lab, package), _replay(lab, package, max_rework=9)
    work = "Three tasks that add at one place in four files, with one finding and a scripted model"
    yield Row(work, now.tokens, "the first release", first.tokens, 0.6)
    yield Row("The same", now.tokens, "the first release with `max_rework = 9`", patient.tokens)
    target = ("at most 4", now.whole_reviews.value <= 4)
    yield Row(
        "Its reviews of a whole change", now.whole_reviews, "the first release", first.whole_reviews, target
    )


def _first_release(lab: Lab) -> Path:
    """Unpack that release's package from this repository's history."""
    archive, folder = lab.folder / "first-release.tar", lab.folder / "first-release"
    command = ["git", "-c", "safe.directory=*", "archive", f"--output={archive}", FIRST_RELEASE]
    done = subprocess.run([*command, "harness", "agents"], cwd=ROOT, capture_output=True)
    verify(done.returncode == 0, f"this copy of the repository lacks the commit {FIRST_RELEASE}")
    shutil.unpack_archive(archive, folder)
    return folder


def _replay(lab: Lab, package: Path, **settings: object) -> Replay:
    """Carry out the run with the package in this folder."""
    project = lab.project(checks=[CHECK], **BUILT_IN, **settings)
    project.commit(
        {file.path: file.start + "".join(map(file.block_of, OLD_TYPES)) + file.end for file in FILES}
    )
    fields = {name.lower(): {"prompt": PROMPT.format(name=name)} for name in NEW_TYPES}
    code = f"import sys; sys.path.insert(0, {str(package)!r}); from harness.cli.main import main; main()"
    command = [sys.executable, "-P", "-c", code, "run", "--json", "--plan"]
    with ModelServer(ScriptedModel()) as server:
        _, output = timed(
            project, [*command, plan(project, [*fields], **fields)], (0, 1), **served_by(server)
        )
    tasks = json.loads(output)["tasks"]
    verify(all(task["state"] in ("merged", "conflict") for task in tasks), f"a script went wrong: {tasks}")
    landed = [name for name, task in zip(NEW_TYPES, tasks, strict=True) if task["state"] == "merged"]
    for name in landed:
        whole = all(file.block_of(name).strip() in project.read(file.path) for file in FILES)
        verify(whole, f"{name} has not landed whole and mended")
    verify(any(FINDING in seen.prompt for seen in server.requests), "the fault was not found")
    return Replay(server.requests, len(landed))
