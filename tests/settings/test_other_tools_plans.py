"""How the plans of spec-kit, Kiro and Task Master are read."""

import json

import pytest

from harness.core.errors import HarnessError
from harness.settings.plans import load_plan

KIRO = "# Implementation Plan\n"
WAVES = '```json\n{"waves": [{"tasks": ["1", "2"]}, {"tasks": ["3"]}]}\n```'


def entry(number, *needs, status="pending", **fields):
    return {"id": number, "title": "x", "status": status, "dependencies": needs, **fields}


def order(tmp_path, plan):
    """Each task's number, with those that it comes after: `1 2<1 3<1,2`."""
    file = tmp_path / "tasks" / ("tasks.md" if isinstance(plan, str) else "tasks.json")
    file.parent.mkdir(exist_ok=True)
    file.write_text(plan if isinstance(plan, str) else json.dumps(plan))
    words = [
        f"{task.id}<{','.join(task.after)}".rstrip("<") for task in load_plan(file, lambda text: None).tasks
    ]
    return " ".join(words).replace("-x", "").replace("t00", "")


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("- [ ] T001 x\n- [ ] T002 [P] x\n- [ ] **T003** [P] x\n- [ ] T004 x", "1 2<1 3<1 4<2,3"),
        ("## One\n- [ ] T001 [P] x\n## Two\n- [ ] T002 [P] x", "1 2<1"),
        ("- [ ] T001 [P] x\n- [x] T002 x\n- [ ] T003 [P] x", "1 3<1"),
        ("- [ ] T001 [P] x\n- [ ] T002 [P] x\n- [ ] T003 [P] x\n  (depends on T001-T002)", "1 2 3<1,2"),
        ("- [ ] T001 [P] a/b.py\n- [ ] T002 [P] a/b.py", "1-b-py 2-b-py<1-b-py"),
        (
            "- [ ] T001 x\n  - [ ] detail\n- [ ] T002 x\n- [ ] T003 x\n- [ ] new\n## Review\n- [ ] Whole?",
            "1 2<1 3<2 new<3",
        ),
        (KIRO + "- [ ] 1. x\n- [-] 1.1 x\n- [ ]* 1.2 x\n- [ ] 2. x", "1.1 2<1.1"),
        (KIRO + "- [ ] 1. x\n  - [ ]* 1.1 x\n- [ ] 2. x\n  - own work\n  - [ ] 2.1 x", "1 2<1 2.1<2"),
        (KIRO + "- [ ] 1. x\n- [ ] 2. x\n- [ ] 3. x\n\n" + WAVES, "1 2 3<1,2"),
        ("- [ ] 1. x\n- [ ] 2. x", "1 2"),
        (KIRO + "- [ ] 2.0 notes\n- [ ] more", "2-0-notes more"),
        ("- [ ] T481 x\n- [ ] T502 x", "t481 t502"),
        ({"tasks": [entry(1, status="deferred"), entry(2, 1), entry(3, 2), entry(4)]}, "4"),
        ({"tasks": [entry(1, subtasks=[entry(1)]), entry(2, "1.1", priority="high")]}, "2<1 1"),
        ({"other": {"tasks": [entry(1)]}, "master": {"tasks": [entry(2)]}}, "2"),
    ],
)
def test_items_run_in_their_own_tools_order(tmp_path, plan, expected):
    assert order(tmp_path, plan) == expected


def test_task_masters_current_tag_is_the_one_that_runs(tmp_path):
    (tmp_path / "state.json").write_text('{"currentTag": "other"}')
    assert order(tmp_path, {"other": {"tasks": [entry(1)]}, "master": {"tasks": [entry(2)]}}) == "1"


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        ("- [ ] T001 x (depends on T009)", "tasks.md:1: T001 depends on the unknown task T009"),
        ("- [ ] T001 x\n  depends on T002\n- [ ] T002 x", "cycle: t00.-x after t00.-x after"),
        (
            {
                "master": {"tasks": []},
                "old": {"tasks": [entry(1, status="done")]},
                "new": {"tasks": [entry(1)]},
            },
            "Other tags have open tasks: new. Choose one",
        ),
        ({"tasks": [entry(1, 7)]}, "task 1 depends on the unknown task 7"),
        ({"tasks": [entry(1, 2), entry(2, 1)]}, "cycle: .-x after .-x after"),
        ({"tasks": [entry(1), entry(1)]}, "2 tasks have the id 1"),
        ({"tasks": [entry(1, details=[])]}, "task 1.*details"),
        ({"a": {"tasks": [entry(1)]}, "b": {"tasks": []}}, "no tag 'master'"),
    ],
)
def test_a_plan_that_cannot_run_names_the_cause(tmp_path, plan, named):
    with pytest.raises(HarnessError, match=named):
        order(tmp_path, plan)
