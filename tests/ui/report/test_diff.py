from harness.repo.diffs import Diff
from harness.ui.report.diff import LINE_LIMIT, annotate, files_of
from tests.support.stories import Story


def annotated(story):
    task, git = story.state.tasks["r1/t"], story.repo.git
    files = files_of(Diff.of(git, task.change.base, task.change.commit).lines())
    return files, annotate(git, files, task.change.commit, task.verdicts.reviews)


def test_a_finding_stands_beside_the_line_of_its_own_commit(project):
    story = Story(project)
    story.add("t")
    story.commit("t", {"a.txt": "a\nfirst try\n"})
    story.review("t", {"line": 2, "message": "Old"})
    story.commit("t", {"a.txt": "a\nsecond try\n++ more\n"})
    story.review("t", {"line": 3, "message": "New"}, {"path": "b.txt", "line": 1, "message": "Unchanged"})
    (file,), remarks = annotated(story)
    assert [(line.text, one.message) for line in file.lines for one in line.findings] == [("++ more", "New")]
    apart = [(finding.message, lines[-1].text) for one in remarks for finding, lines in one.apart]
    assert apart == [("Old", "first try"), ("Unchanged", "b")]


def test_every_kind_of_file_keeps_its_name_and_a_long_one_is_cut(project):
    story = Story(project)
    story.add("t")
    made = {'tab\t"é"': "x\n", "a b/c": "diff --git a/x b/x\n", "moved": "b\n", "binary": b"\0\xff"}
    story.commit("t", {**made, "b.txt": None, "a.txt": None, "long": "line\n" * (LINE_LIMIT + 500)})
    files = {file.path: file for file in annotated(story)[0]}
    assert set(files) == {*made, "a.txt", "long"}
    assert (len(files["long"].lines), files["long"].added) == (LINE_LIMIT, LINE_LIMIT + 500)
