"""Branches from other agents wait in `list` and `show` after a review. The reviewer is scripted."""

from tests.reviewing.test_rounds import add_commit


def waiting(project):
    return {one["id"]: one for one in project.json("list")["reviewed"]}


def test_reviewed_branches_wait_with_their_checks_until_they_land_in_any_way(project, crew):
    for name in ("ours", "merged", "squashed", "deleted", "failing"):
        project.branch(f"x/{name}", {f"{name}.txt": "1\n"})
    crew.hire(checks=["test ! -e failing.txt"])
    project.harness("review", "x/*", "--exec", status=1)
    listed = waiting(project)
    assert len(listed) == 5 and project.json("list")["tasks"] == []
    assert [check["passed"] for check in listed["x/ours"]["checks"]] == [True]
    assert listed["x/ours"]["next"] == "harness merge x/ours"
    assert project.json("show")["tasks"][0]["id"] == "x/failing"

    project.harness("merge", "x/ours")
    project.git("merge", "-q", "--no-edit", "x/merged")
    project.shell("git merge -q --squash x/squashed && git commit -qm Squashed && git branch -D x/deleted")
    project.commit({"merged.txt": "edited since\n"})
    assert list(waiting(project)) == ["x/failing"]
    assert project.json("show", "x/squashed")["tasks"][0]["state"] == "merged"
    project.git("branch", "-m", "main", "trunk")
    assert "1 reviewed branch, of which 1 needs you" in project.harness("list").stdout


def test_a_branch_that_moves_on_is_marked_and_dropping_it_leaves_it_alone(project, crew):
    project.branch("develop", {"d.txt": "d\n"})
    project.branch("p", {"p.txt": "1\n"}, start="develop")
    project.git("update-ref", "refs/remotes/origin/q", "p")
    crew.hire(checks=["false"])
    assert "No checks have run" in project.harness("review", "p", "origin/q", "--base", "develop").stdout
    project.git("branch", "-f", "develop", "p")
    assert not waiting(project)

    add_commit(project, {"p.txt": "2\n"})
    project.git("update-ref", "refs/remotes/origin/q", tip := project.git("rev-parse", "p"))
    listed = waiting(project)
    assert listed["p"]["outdated"] and listed["origin/q"]["outdated"]
    assert listed["p"]["next"] == "harness review p --base develop"
    assert "untouched" in project.harness("drop", "p", "origin/q").stdout
    assert not waiting(project) and project.git("rev-parse", "p", "origin/q").split() == [tip, tip]
    project.harness("review", "p")
    assert not waiting(project)["p"]["outdated"]


def test_a_branch_that_landed_once_waits_again_after_a_new_review_and_can_be_dropped(project, crew):
    project.branch("p", {"p.txt": "1\n"})
    crew.hire()
    project.harness("merge", "p")
    add_commit(project, {"p.txt": "2\n"})
    project.harness("review", "p")
    assert list(waiting(project)) == ["p"]
    project.harness("drop", "p")
    assert not waiting(project) and project.git("show", "p:p.txt") == "2"
    project.harness("undo")
    assert not (project.path / "p.txt").exists()


def test_a_glob_neither_reviews_nor_lands_a_dropped_branch(project, crew):
    for name in ("bad", "good"):
        project.branch(f"x/{name}", {f"{name}.txt": "1\n"})
    crew.hire()
    project.harness("review", "x/*")
    project.harness("drop", "x/bad")
    assert "x/bad is left out: it was dropped" in project.harness("review", "x/b*", status=2).stderr
    assert "x/bad is left out: it was dropped" in project.harness("merge", "x/*").stderr
    assert (project.path / "good.txt").exists() and not (project.path / "bad.txt").exists()

    project.git("switch", "-q", "x/bad")
    project.commit({"bad.txt": "2\n"})
    project.git("switch", "-q", "main")
    project.harness("merge", "x/b*", status=2)
    project.harness("review", "x/b*")
    project.harness("merge", "x/b*")
    assert project.read("bad.txt") == "2\n"


def test_a_plain_review_keeps_what_the_checks_showed_of_the_same_commit(project, crew):
    for name in ("good", "bad"):
        project.branch(name, {f"{name}.txt": "1\n"})
    crew.hire(checks=["test ! -e bad.txt"], evidence_seconds=0)
    project.harness("review", "good", "bad", "--exec", status=1)
    said = project.harness("review", "good", "bad").stdout
    assert "no checks" not in said.lower() and "checks fail" in said and "harness merge bad" not in said
    passed = {name: [check["passed"] for check in one["checks"]] for name, one in waiting(project).items()}
    assert passed == {"good": [True], "bad": [False]}


def test_a_renamed_branch_still_waits_and_is_not_blamed_for_a_base_that_fails(project, crew):
    project.branch("p", {"p.txt": "1\n"})
    crew.hire(checks=["test -e missing.txt"])
    said = project.harness("review", "p", "--exec", status=1).stdout
    assert "is already failing" in said and "Once its base passes" in said and "Update" not in said
    project.git("branch", "-m", "p", "q")
    project.git("branch", "-m", "q", "r")
    assert waiting(project)["p"]["next"] == "harness review r --exec"
    project.harness("review", "r")
    assert list(waiting(project)) == ["r"]


def test_a_glob_skips_a_dropped_branch_under_another_name(project, crew):
    crew.hire()
    for name in ("renamed", "copied"):
        project.branch(f"old/{name}", {name: "1\n"})
    project.harness("review", "old/*")
    project.git("branch", "-m", "old/renamed", "x/renamed")
    project.git("branch", "x/copied", "old/copied")
    project.harness("drop", "old/renamed", "old/copied")
    said = project.harness("merge", "x/*", status=2).stderr
    assert "x/renamed is left out: it was dropped as old/renamed" in said and "as old/copied" in said
    project.harness("merge", "x/renamed")


def test_a_branch_that_moves_on_does_not_land_without_the_fix_on_its_copy(project, crew):
    crew.hire("echo fixed > p.txt")
    project.branch("p", {"p.txt": "broken\n"})
    project.harness("send", "p", "Fix it")
    project.shell("git switch -q p && touch late && git add late && git commit -qm Late && git switch -q -")
    said = project.harness("merge", "p", status=2).stderr
    copy = said.partition("git merge ")[2].split()[0]
    project.shell(f"git switch -q p && git merge -q --no-edit {copy} && git switch -q -")
    project.harness("merge", "p")
    assert (project.read("p.txt"), project.read("late")) == ("fixed\n", "")


def test_a_dropped_copy_of_a_branch_neither_lands_nor_is_continued(project, crew):
    project.branch("p", {"p.txt": "1\n"})
    for unwanted in ("first.txt", "second.txt"):
        crew.hire(f"test ! -e first.txt; echo 1 > {unwanted}")
        project.harness("send", "p", "Add a file")
        project.harness("drop", "p")
    project.harness("merge", "p")
    assert [path.name for path in project.path.glob("*.txt") if path.stem in ("p", "first", "second")] == [
        "p.txt"
    ]


def test_a_review_of_uncommitted_files_waits_and_is_not_called_landed(project, crew, tmp_path):
    project.git("worktree", "add", "-q", "-b", "p", str(folder := tmp_path / "theirs"))
    (folder / "p.txt").write_text("1\n")
    crew.hire()
    project.harness("review", str(folder))
    assert not waiting(project)["p"]["outdated"]
    (folder / "p.txt").unlink()
    listed = waiting(project)["p"]
    assert listed["outdated"] and listed["next"] == f"harness review {folder}"
    (folder / "p.txt").write_text("1\n")
    project.commit({"other.txt": "1\n"})
    project.git("-C", str(folder), "merge", "-q", "main")
    assert project.json("show", "p")["tasks"][0]["state"] == "ready"
    project.shell(f"git -C '{folder}' add -A && git -C '{folder}' commit -qm P && git merge -q p")
    assert not waiting(project)


def test_a_new_review_replaces_a_refused_merge_in_the_list_and_names_an_unlanded_base(project, crew):
    project.branch("below", {"below.txt": "1\n"})
    project.branch("p", {"p.txt": "1\n"}, start="below")
    crew.hire(reviewer="reject Wrong")
    project.harness("merge", "p", status=1)
    add_commit(project, {"p.txt": "2\n"})
    crew.hire()
    project.harness("review", "p", "--base", "below")
    listed = project.json("list")
    assert listed["tasks"] == [] and [one["state"] for one in listed["reviewed"]] == ["ready"]
    assert "was compared with below" in project.harness("show").stdout
    project.harness("drop", "p")
    assert project.json("show")["tasks"] == []


def test_a_file_that_becomes_a_symlink_is_shown_once(project, crew):
    project.commit({"p.txt": "1\n2\n"})
    project.shell("git switch -qc p && ln -sf other p.txt && git commit -qam Link && git switch -q main")
    crew.hire()
    project.harness("review", "p")
    (file,) = project.json("show", "p")["tasks"][0]["files"]
    assert (file["status"], file["added"], file["removed"]) == ("edited", 1, 2)
