"""A person's comment on a line binds the writer. The agents are scripted."""

import json

import harness

LINES = "".join(f"line {number}\n" for number in range(1, 31))
ANSWER = json.dumps({"status": "ok", "replies": [{"finding": 101, "text": "IT IS MEANT"}]})


def test_a_writer_sees_the_code_and_an_ignored_comment_keeps_the_change_from_landing(project, crew):
    project.commit({"code.txt": LINES})
    crew.hire("echo more >> code.txt", max_rework=1)
    crew.run("a", no_merge=True, no_review=True)
    for at, cause in (("code.txt", "PATH:LINE"), ("cod.txt:1", "code.txt"), ("code.txt:99", "31 lines")):
        assert cause in project.harness("send", "a", "No", "--at", at, status=2).stderr

    (task,) = project.json("send", "a", "WRONG HERE", "--at", "./code.txt:10", status=1)["tasks"]
    assert task["state"] == "rejected" and "code.txt:10 was neither fixed nor answered" in task["reason"]
    _, told, reminded = crew.prompts("a")
    assert "> 10 | line 10\n" in told and "finding 101" in told and "101. code.txt:10" in reminded
    spaced = """awk '{ print $0 " "; print "" }' code.txt > moved.txt; rm code.txt"""
    crew.hire(f"if test -e code.txt; then {spaced}; fi", max_rework=0)
    assert "neither fixed nor answered" in project.harness("send", "a", "Again", status=1).stdout
    assert "). Tell its writer" in project.harness("list").stdout
    project.harness("merge", "a", "--no-review", status=1)
    assert project.read("code.txt") == LINES
    project.harness("approve", "a")
    project.harness("merge", "a")


def test_an_answer_or_a_fix_settles_a_comment_on_a_reviewed_branch(project, crew):
    tip = project.branch("p", {"code.txt": LINES})
    crew.hire(f"result '{ANSWER}'")
    project.harness("review", "p")
    assert "IT IS MEANT" in project.harness("send", "p", "WHY THIS", "--at", "code.txt:3").stdout
    assert "Its writer: IT IS MEANT" in project.harness("show", "p").stdout

    crew.hire("sed 's/line 20/fixed/' code.txt > new; mv new code.txt")
    assert harness.send("p", "FIX THIS", at="code.txt:20", repo=project.path).ok
    assert "FIX THIS" in crew.prompts("p", "reviewer")[-1]
    project.harness("merge", "p")
    assert "fixed" in project.read("code.txt") and project.git("rev-parse", "p") == tip


def test_a_minor_finding_is_sent_back_by_its_number(project, crew):
    minor = [{"path": "a.txt", "line": 1, "severity": "minor", "message": text} for text in ("ONE", "TWO")]
    approval = json.dumps({"status": "ok", "verdict": "approve", "findings": minor})
    crew.hire("echo more >> a.txt", reviewer=f"result '{approval}'")
    crew.run("a", no_merge=True)
    assert "open findings are 1, 2" in project.harness("send", "a", "--finding", "3", status=2).stderr
    project.harness("send", "a", "--finding", "2")
    told = crew.prompts("a")[-1]
    assert "TWO" in told and "ONE" not in told and "> 1 | a\n" in told


def test_a_finding_without_a_line_is_settled_only_by_a_change_to_its_file(project, crew):
    project.commit({"code.txt": LINES})
    minor = [{"path": "code.txt", "severity": "minor", "message": "OUT OF DATE"}]
    approval = json.dumps({"status": "ok", "verdict": "approve", "findings": minor})
    crew.hire("echo more >> a.txt", reviewer=f"result '{approval}'", max_rework=0)
    crew.run("a", no_merge=True)
    assert "neither fixed nor answered" in project.harness("send", "a", "--finding", "1", status=1).stdout
    crew.hire("echo more >> code.txt")
    project.harness("send", "a", "Again")


def test_a_comment_on_a_running_writers_uncommitted_line_holds_its_landing(project, crew):
    crew.hire("echo draft > new.txt; signal written; await commented", max_rework=0)
    running = project.start("run", "--plan", crew.plan("a"))
    crew.wait("written")
    assert "Sent to a" in project.harness("send", "a", "NOT A DRAFT", "--at", "new.txt:1").stdout
    crew.signal("commented")
    assert "neither fixed nor answered" in running.communicate()[0]
    assert "> 1 | draft" in crew.prompts("a")[1] and not (project.path / "new.txt").exists()


def test_neither_the_targets_edit_nearby_nor_a_new_review_settles_a_comment(project, crew):
    project.commit({"code.txt": LINES})
    crew.hire("sed 's/line 10/wrong/' code.txt > new; mv new code.txt", max_rework=0)
    crew.run("a", no_merge=True)
    project.commit({"code.txt": "first\n" + LINES.replace("line 12", "theirs")})
    crew.hire("true", max_rework=0)
    assert "neither fixed" in project.harness("send", "a", "No", "--at", "code.txt:10", status=1).stdout
    assert "neither fixed" in project.harness("review", "a", status=1).stdout
    assert [task["state"] for task in project.json("list")["tasks"]] == ["rejected"]

    crew.hire("sed 's/wrong/right/' code.txt > new; mv new code.txt", max_rework=0)
    project.harness("send", "a", "Fix it")
    project.harness("merge", "a")
    assert "right\nline 11\ntheirs" in project.read("code.txt")


def test_an_ignored_comment_holds_back_copies_of_the_change_and_branches_built_on_it(project, crew):
    project.branch("p", {"code.txt": LINES})
    project.branch("copy", {"code.txt": LINES, "other.txt": "other\n"})
    project.branch("fixed", {"code.txt": LINES.replace("line 3\n", "right\n")})
    project.git("checkout", "-b", "stacked", "p")
    project.commit({"code.txt": LINES + "more\n"})
    project.git("checkout", "main")
    crew.hire("true", max_rework=0)
    project.harness("review", "p")
    project.harness("send", "p", "No", "--at", "code.txt:3", status=1)

    tasks = project.json("merge", "copy", "stacked", "fixed", "--no-review", status=1)["tasks"]
    held = {task["id"] for task in tasks if "your comment on code.txt:3" in (task["reason"] or "")}
    assert held == {"copy", "stacked"} and "right" in project.read("code.txt")


def test_a_comment_on_landed_work_means_the_line_that_the_target_has_now(project, crew):
    project.commit({"code.txt": LINES})
    crew.hire("echo more >> code.txt")
    crew.run("a", no_review=True)
    project.commit({"code.txt": "above\n" * 8 + project.read("code.txt")})
    crew.hire("sed 's/line 10/fixed/' code.txt > new; mv new code.txt", max_rework=0)
    project.harness("send", "a", "FIX THIS", "--at", "code.txt:18")
    assert "> 18 | line 10\n" in crew.prompts("a")[-1] and "fixed" in project.read("code.txt")


def test_a_minor_finding_in_an_untouched_file_is_not_called_fixed(project, crew):
    minor = [{"path": "one.txt", "line": 1, "severity": "minor", "message": "ODD"}]
    approval = json.dumps({"status": "ok", "verdict": "approve", "findings": minor})
    crew.hire(
        "if test -e one.txt; then echo b > two.txt; else echo a > one.txt; fi",
        reviewer=f"if test -e two.txt; then approve; else result '{approval}'; fi",
    )
    crew.run("a", no_merge=True)
    assert "withdrawn: one.txt:1: ODD" in project.harness("send", "a", "Add two").stdout


def test_a_message_after_an_opened_task_has_landed_is_measured_against_the_landed_tests(project, crew):
    checks = ["if [ -e test_a.sh ]; then sh test_a.sh; fi"]
    crew.hire("echo 1 > a.txt; echo 'grep -q 1 a.txt' > test_a.sh", checks=checks)
    crew.run("a", no_merge=True)
    project.harness("open", "a")
    project.harness("merge", "a")
    crew.hire("echo 2 > a.txt; echo true > test_a.sh", checks=checks, max_rework=0)
    project.harness("send", "a", "Tidy it", status=1)
    (shown,) = project.json("show", "a")["tasks"]
    assert shown["evidence"]["old_tests_pass"] is False
    assert {one["status"] for one in shown["files"]} == {"edited"}
