import pytest


def test_a_short_log_has_one_line_for_each_step(project, crew):
    crew.hire("seq -f SAID-%g 200; touch x.txt", checks=["seq -f PRINTED-%g 200"])
    project.harness("run", "x")
    short = project.harness("log", "x", "--short").stdout
    assert all(
        step in short for step in ("writing", "committed", "x.txt", "checks pass", "approve", "landed")
    )
    assert len(short.splitlines()) < 20 and "PRINTED-7" not in short and "SAID-77" not in short
    assert "PRINTED-77" in project.harness("log", "x").stdout


def test_the_log_names_no_commit_where_the_writer_changed_nothing(project, crew):
    crew.hire("true")
    project.harness("run", "x", status=1)
    short = project.harness("log", "x", "--short").stdout
    assert "nothing to commit" in short and "committed" not in short


def test_a_stat_names_each_file_whole_and_shows_no_line(project, crew):
    name = "café-" + "long" * 30
    crew.hire(f"printf 'one\\ntwo\\n' > {name}")
    project.harness("run", "x", "--no-merge")
    stat = project.harness("diff", "x", "--stat").stdout
    assert f"{name} | 2 ++" in stat and "two" not in stat


@pytest.mark.slow
def test_two_tasks_are_compared_without_what_landed_between_their_starts(project, crew):
    crew.hire(
        {"x": "echo x > a.txt; echo same > c.txt; touch only-x", "y": "echo y > a.txt; echo same > c.txt"}
    )
    project.harness("run", "x", "--no-merge")
    project.commit({"b.txt": "meanwhile\n"})
    project.harness("run", "y", "--no-merge")
    assert "-x\n+y\n" in project.harness("diff", "x", "y").stdout
    stat = project.harness("diff", "x", "y", "--stat").stdout
    assert [line.split()[0] for line in stat.splitlines()[:-1]] == ["a.txt", "only-x"]
    assert "do not differ" in project.harness("diff", "x", "x").stderr
    assert "no task 'z'" in project.harness("diff", "x", "z", status=2).stderr
