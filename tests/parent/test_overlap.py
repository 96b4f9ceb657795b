"""`overlap` and the early warning leave out most merges, and still agree with git's own."""

import json
import os
import pty
import random
import subprocess
from contextlib import suppress
from itertools import combinations

import pytest

from harness.parent.overlap import Comparer, Draft
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits
from harness.settings.model import Settings

SEEDS = range(int(os.environ.get("TEST_OVERLAP_SEEDS", "6")))
TEXT = "".join(f"line {number}\n" for number in range(20))
FILE, PROGRAM, LINK = "100644", "100755", "120000"


def edited(*numbers, by="one"):
    return "".join(f"{by}\n" if n in numbers else f"line {n}\n" for n in range(20))


def found(project, *names):
    overlaps = project.json("overlap", *names)["overlaps"]
    return {one["path"]: one["conflict"] for one in overlaps if one["other"] != "main"}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ({"d/f": edited(3)}, {"d/f": edited(5)}, {"d/f": False}),
        ({"d/f": edited(3)}, {"d/f": edited(4)}, {"d/f": True}),
        ({"d/f": edited(3)}, {"d/f": None}, {"d/f": True}),
        ({"d/f": edited(3)}, {"d/f": None, "g": edited(3, by="two")}, {"d/f": False, "g": True}),
        ({"x": ""}, {"x/y": ""}, {"x": True}),
        ({"d/new": ""}, {"d/f": None, "e/f": TEXT}, {"e/new": True}),
        ({"d/f": edited(3, by="\0")}, {"d/f": edited(9)}, {"d/f": True}),
    ],
    ids=["apart", "adjacent", "deleted", "renamed", "file-and-folder", "moved-folder", "binary"],
)
def test_each_kind_of_conflict_is_reported_at_its_path(project, ours, theirs, expected):
    project.commit({"d/f": TEXT})
    project.branch("p", ours)
    project.branch("q", theirs)
    assert found(project, "p", "q") == expected


@pytest.mark.parametrize(
    ("attributes", "config", "text"),
    [
        ("f -merge", {}, "one"),
        ("f merge=never", {"merge.never.driver": "false"}, "one"),
        ("", {"merge.default": "binary"}, "one"),
        ("f diff", {}, "\0"),
        ("f diff=shown", {"diff.shown.binary": "false"}, "\0"),
    ],
)
def test_edits_far_apart_conflict_where_git_does_not_merge_by_lines(project, attributes, config, text):
    project.commit({"f": TEXT, ".gitattributes": attributes})
    for setting in config.items():
        project.git("config", *setting)
    project.branch("p", {"f": edited(3, by=text)})
    project.branch("q", {"f": edited(9)})
    assert found(project, "p", "q") == {"f": True}


def test_two_edits_of_a_file_that_the_target_renamed_between_them_conflict(project):
    project.commit({"f": TEXT})
    project.branch("p", {"f": edited(3)})
    project.commit({"f": None, "g": TEXT})
    project.branch("q", {"g": edited(3, by="two")})
    assert found(project, "p", "q") == {"g": True}


def test_a_conflict_with_the_target_is_not_laid_on_a_newer_branch(project):
    project.branch("p", {"a.txt": "p\n"})
    project.commit({"a.txt": None})
    project.branch("q", {"q": ""})
    assert [one["other"] for one in project.json("overlap", "p", "q")["overlaps"]] == ["main"]


def test_no_pair_is_merged_whose_edits_are_apart_even_from_different_bases(project, tmp_path):
    project.commit({"f": TEXT})
    for number in range(0, 20, 2):
        project.branch(f"t{number}", {"f": edited(number)})
        project.commit({"a.txt": f"{number}\n"})
    trace = tmp_path / "trace"
    done = project.harness("overlap", "t*", "--json", env=os.environ | {"GIT_TRACE": str(trace)})
    assert [one["conflict"] for one in json.loads(done.stdout)["overlaps"]] == [False] * 45
    assert "diff-tree" in trace.read_text() and "merge-tree" not in trace.read_text()


def test_many_clean_pairs_of_one_file_share_a_row_and_the_conflicts_come_last(project):
    project.commit({"f": TEXT})
    for number in range(0, 10, 2):
        project.branch(f"t{number}", {"f": edited(number)})
    project.branch("t9", {"f": edited(9)})
    rows = [" ".join(line.split()) for line in project.harness("overlap", "t*").stdout.splitlines()]
    assert rows[:2] == ["f clean 14 pairs among t0, t2, t4, t6, t8, t9", "f conflict t8 and t9"]
    assert rows[3].endswith("the tip of main: 1 conflict.")


def test_progress_is_shown_only_on_a_terminal_and_never_in_the_json(project):
    for name in "pqr":
        project.branch(name, {name: ""})
    assert project.harness("overlap", *"pqr").stderr == ""
    screen, terminal = pty.openpty()
    process = project.start("overlap", *"pqr", "--json", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while part := reader.read(4096):
            shown += part
    assert b"Comparing pairs" in shown and b"3/3" in shown
    assert json.loads(process.communicate()[0])["compared"] == list("pqr")


class History:
    """Random commits, made by one `git fast-import`. A tree maps each path to its mode and its lines."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.trees, self.script = [], ""

    def lines(self, count):
        """Many are alike, so that a diff has several places to put an edit."""
        return [self.random.choice(["", "}", "  x", f"{self.random.random()}"]) + "\n" for _ in range(count)]

    def start(self):
        return self.commit({path: (FILE, self.lines(24)) for path in ("f", "d/g", "d/h", "e/s/i")})

    def commit(self, tree, *parents):
        self.trees.append(tree)
        mark = len(self.trees)
        self.script += f"commit refs/heads/c{mark}\nmark :{mark}\ncommitter T <t@t> {mark} +0000\ndata 0\n"
        for word, parent in zip(("from", "merge"), parents, strict=False):
            self.script += f"{word} :{parent}\n"
        self.script += "deleteall\n"
        for path, (mode, lines) in tree.items():
            self.script += f"M {mode} inline {path}\ndata {len(''.join(lines))}\n{''.join(lines)}\n"
        return mark

    def change(self, parent):
        tree, choice = dict(self.trees[parent - 1]), self.random.choice
        path = choice([*tree, next(iter(tree))])
        mode, lines = tree[path]
        new = choice(["n", "n/x", "d/n", "e/n", "e/s/n", "moved/n"])
        free = not any(f"{one}/".startswith(f"{new}/") or new.startswith(f"{one}/") for one in tree)
        match choice(["edit"] * 12 + ["add", "add", "delete", "rename", "move", "mode", "binary", "end"]):
            case "add" if free:
                tree[new] = FILE, self.lines(3)
            case "delete" if len(tree) > 1:
                del tree[path]
            case "rename" if free:
                tree[new] = tree.pop(path)
            case "move":
                folder = choice(["d/", "e/", "e/s/"])
                tree = {
                    one.replace(folder, "moved/", 1) if one.startswith(folder) else one: tree[one]
                    for one in tree
                }
            case "mode":
                tree[path] = choice([PROGRAM, PROGRAM, LINK]), lines
            case "binary":
                tree[path] = mode, ["\0\n", *lines]
            case "end":
                tree[path] = mode, [*lines, "no newline"]
            case _:
                at = self.random.randrange(len(lines) + 1)
                tree[path] = (
                    mode,
                    lines[:at] + self.lines(choice([0, 1, 2])) + lines[at + choice([0, 1, 2]) :],
                )
        return self.commit(tree, parent)

    def write(self, project):
        """Return each commit's id by its mark."""
        subprocess.run(
            ["git", "fast-import", "--quiet"], input=self.script.encode(), cwd=project.path, check=True
        )
        marks = range(1, len(self.trees) + 1)
        return dict(
            zip(marks, project.git("rev-parse", *(f"c{mark}" for mark in marks)).split(), strict=True)
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_every_conflict_of_gits_own_merge_is_found(project, seed):
    history = History(seed)
    choice = history.random.choice
    target, branches = [history.start()], []
    for _ in range(seed % 3):
        target.append(history.change(target[-1]))
    for _ in range(12):
        branches.append(history.change(choice([*target * 8, *branches])))
        if choice([True, False]):
            branches[-1] = history.change(branches[-1])
    branches.append(history.commit(history.trees[0], choice(branches)))  # It takes a branch's work back.
    ids, repo = history.write(project), Repository.find(project.path)
    tip = ids[target[-1]]
    drafts = [Draft(str(mark), repo.merge_base(tip, ids[mark]), ids[mark]) for mark in branches]
    comparer = Comparer(repo, Settings())

    def conflicts(one, other):
        return {path.partition("~")[0] for path in merge_commits(repo, one, other).conflicts}

    pairs = [*combinations(drafts, 2), *((draft, Draft("tip", draft.base, tip)) for draft in drafts)]
    for one, other in pairs:
        reported = {found.path for found in comparer.overlaps(one, other, tip) if found.conflict}
        by_git = conflicts(one.commit, other.commit)
        assert reported <= by_git
        if missed := by_git - reported:
            assert missed <= conflicts(one.commit, other.base) | conflicts(one.base, other.commit)
