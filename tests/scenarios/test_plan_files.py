"""Checklists, and the plans of spec-kit, Kiro and Task Master, through the command line."""

import json

from harness.settings.plans import load_plan

SPEC_KIT = """# Tasks: Shop
## Phase 1: Setup
- [ ] T001 Base
## Phase 2: Story
- [ ] T002 [P] [US1] Cart
- [ ] T003 [P] [US1] Till
"""
KIRO = """# Implementation Plan
- [ ] 1. Models
  - [ ] 1.1 Cart
    - _Requirements: 7.1_
  - [ ]* 1.2 Property test
- [ ] 2. Checkpoint - all tests pass
- [ ] 3. Already there
- [ ] 4. Till
"""
TASK_MASTER = """{"master": {"tasks": [
  {"id": 1, "title": "Old", "status": "done", "dependencies": []},
  {"id": 2, "title": "Till", "status": "pending", "dependencies": [1, 3]},
  {"id": 3, "title": "Cart", "status": "pending", "dependencies": []}
]}}"""


def run(project, plan, *flags, **options):
    done = project.harness("run", "--no-review", "--plan", plan, *flags, **options)
    return " ".join((done.stdout + done.stderr).split())


def test_spec_kit_runs_phase_by_phase_and_its_writers_find_the_documents(project, crew):
    side_by_side = 'test -e t001-base.txt; signal {}; await {}; echo x > "$HARNESS_TASK.txt"'
    crew.hire({"t002-cart": side_by_side.format("a", "b"), "t003-till": side_by_side.format("b", "a")})
    project.commit({"specs/shop/tasks.md": SPEC_KIT, "specs/shop/spec.md": "A shop"})
    project.write({"specs/shop/plan.md": "Not committed"})
    assert "read as spec-kit's plan" in run(project, "specs/shop/tasks.md", "--jobs", "2")
    (prompt,) = crew.prompts("t002-cart")
    assert f"\nspecs/shop/tasks.md\nspecs/shop/spec.md\n{project.path}/specs/shop/plan.md\n" in prompt


def test_kiros_headings_checkpoints_and_empty_items_do_not_break_the_stack(project, crew):
    crew.hire(
        {
            "2-checkpoint-all-tests-pass": "true",
            "3-already-there": "true",
            "4-till": "cp 1.1-cart.txt till.txt",
        }
    )
    project.commit({"tasks.md": KIRO})
    said = run(project, "tasks.md", "--no-merge", status=1)
    assert "read as Kiro's plan" in said and "Optional items are left out: 1.2" in said
    assert {task["id"]: task["state"] for task in project.json("status")["tasks"]} == {
        "1.1-cart": "ready",
        "2-checkpoint-all-tests-pass": "answered",
        "3-already-there": "empty",
        "4-till": "ready",
    }
    assert len(crew.prompts("2-checkpoint-all-tests-pass")) == 1
    project.harness("merge", "1.1-cart", "4-till")
    assert project.read("till.txt") == "1.1-cart\n"


def test_task_masters_pending_tasks_run_after_their_dependencies(project, crew):
    crew.hire({"2-till": "cp 3-cart.txt till.txt"})
    project.commit({"tasks.json": TASK_MASTER})
    assert "read as Task Master's plan" in run(project, "tasks.json")
    assert project.read("till.txt") == "3-cart\n" and not crew.prompts("1-old")


def test_a_checklist_that_is_run_again_does_only_what_the_target_lacks(project, crew):
    crew.hire()
    project.write({"todo.md": "- [ ] Cart\n"})
    assert "read as a plain checklist" in run(project, "todo.md")
    project.write({"todo.md": "- [ ] Till\n- [ ] Cart\n"})
    assert "an earlier run has done them: cart" in run(project, "todo.md")
    assert "has landed already" in run(project, "todo.md", status=2)
    project.harness("undo", "till")
    run(project, "todo.md")
    assert (len(crew.prompts("cart")), len(crew.prompts("till"))) == (1, 2)


def test_landed_items_are_left_out_in_a_clone_without_the_journal(project, crew):
    crew.hire()
    project.write({"todo.md": "- [ ] Cart\n- [ ] Till\n"})
    run(project, "todo.md")
    for file in (project.path / ".git/harness").glob("journal.sqlite*"):
        file.unlink()
    assert "has landed already" in run(project, "todo.md", status=2)
    project.git("revert", "--no-edit", "-m", "1", "HEAD")
    run(project, "todo.md")
    assert len(crew.prompts("cart")) + len(crew.prompts("till")) == 3


def test_a_plan_that_was_moved_keeps_its_landed_items_and_a_copy_does_not(project, crew):
    crew.hire()
    project.commit({"one/todo.md": "- [ ] Cart\n"})
    run(project, "one/todo.md")
    project.shell("git mv one two && git commit -qm Move && git mv two three")
    assert "has landed already" in run(project, "three/todo.md", status=2)
    project.shell("git commit -qm Move && rm .git/harness/journal.sqlite*")
    assert "has landed already" in run(project, "three/todo.md", status=2)
    project.commit({"copy.md": "- [ ] Cart\n"})
    run(project, "copy.md")
    assert len(crew.prompts("cart")) == 2


def test_undo_names_the_item_that_builds_on_it_across_a_checkpoint(project, crew):
    crew.hire({"2-checkpoint": "true"})
    project.commit({"tasks.md": "# Implementation Plan\n- [ ] 1. Cart\n- [ ] 2. Checkpoint\n- [ ] 3. Till\n"})
    run(project, "tasks.md")
    undone = project.harness("undo", "1-cart")
    assert "3-till" in undone.stdout + undone.stderr


def test_an_item_that_a_later_run_landed_does_not_start_in_the_earlier_one(project, crew):
    crew.hire({"t001-base": "exit 1"})
    project.commit({"tasks.md": "- [ ] T001 Base\n- [ ] T002 Cart\n"})
    first = project.json("run", "--no-review", "--plan", "tasks.md", status=1)["run"]
    crew.hire({"t001-base": 'echo x > "base-$HARNESS_ATTEMPT.txt"'})
    run(project, "tasks.md")
    assert "it has landed already" in project.harness("send", f"{first}/t001-base", "Again").stdout
    assert len(crew.prompts("t002-cart")) == 1


def test_a_begun_item_that_a_later_run_landed_does_not_land_again_on_resume(project, crew):
    crew.hire("echo half > half.txt; exit 75")
    project.commit({"todo.md": "- [ ] Cart\n"})
    first = project.json("run", "--no-review", "--plan", "todo.md", status=1)["run"]
    crew.hire()
    run(project, "todo.md")
    landed = project.head
    assert "it has landed already" in project.harness("resume", first).stdout
    assert project.head == landed and len(crew.prompts("cart")) == 2
    assert project.git("log", "--glob=refs/harness/saved", "--format=%h", "--", "half.txt")


def test_a_subtask_that_needs_part_of_another_task_orders_the_two_tasks(tmp_path):
    def entry(number, *needs):
        part = {"id": 1, "title": "Part", "dependencies": needs}
        return {"id": number, "title": "Do", "status": "pending", "subtasks": [part]}

    file, warnings = tmp_path / "tasks.json", []
    file.write_text(json.dumps({"tasks": [entry(1, "2.1"), entry(2, "3.1", 1), entry(3, "1.1")]}))
    plan = load_plan(file, warnings.append)
    assert [task.after for task in plan.tasks] == [["2-do"], ["3-do"], []]
    assert len(warnings) == 1 and "subtask 3.1 needs a part of task 1" in warnings[0]


def test_progress_marks_leave_an_item_the_same_and_a_new_subtask_does_not(tmp_path):
    def keys(name, text):
        (tmp_path / name).write_text(text)
        return load_plan(tmp_path / name, lambda warning: None).keys

    for mark in (" ✅", " (done)", " - COMPLETE", " ✅ Done", " (2/4 done)", " - 50% complete"):
        assert keys("tasks.md", SPEC_KIT.replace("Story", f"Story{mark}")) == keys("tasks.md", SPEC_KIT)
    assert keys("tasks.md", SPEC_KIT.replace("Story", "Other story")) != keys("tasks.md", SPEC_KIT)
    grown = TASK_MASTER.replace('"Cart",', '"Cart", "subtasks": [{"id": 1, "title": "Tax"}],')
    assert keys("tasks.json", grown)["3-cart"] != keys("tasks.json", TASK_MASTER)["3-cart"]
