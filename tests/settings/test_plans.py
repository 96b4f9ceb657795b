import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import HarnessError
from harness.core.tasks import Task
from harness.settings.plans import MAX_TASKS, complete, from_planner, plan_text, read_plan
from harness.settings.yaml_text import parse_yaml

FORMS = {
    "yaml": "tasks:\n- id: 1.10\n  prompt: Add A\n- prompt: Add B\n  after: 1.10\n  writes:\n",
    "toml": '[[tasks]]\nid = 1.10\nprompt = "Add A"\n[[tasks]]\nprompt = "Add B"\nafter = [1.10]\n',
    "json": '{"$schema": "", "tasks": [{"id": 1.10, "prompt": "Add A"}, {"prompt": "Add B", "after": 1.10}]}',
}
TASKS = [Task(id="1.10", prompt="Add A"), Task(id="add-b", prompt="Add B", after=["1.10"])]
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.fixture
def read(tmp_path):
    def read(text, extension="yaml"):
        (path := tmp_path / f"plan.{extension}").write_bytes(text.encode())
        return read_plan(path)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_tasks_however_it_is_saved(read, form):
    windows = "\ufeff" + FORMS[form].replace("\n", "\r\n")
    assert read(FORMS[form], form) == read(windows, form.upper()) == read(FORMS[form], "txt") == TASKS


def test_a_dash_reads_stdin():
    code = "from harness.settings.plans import *; print(*(task.id for task in read_plan(Path('-'))))"
    done = subprocess.run([sys.executable, "-c", code], input=b"- [ ] One\n- [ ] Two", capture_output=True)
    assert done.stdout == b"one two\n", done.stderr


def test_ids_stay_as_typed(read):
    ids = ["1.10", "1.1", "010", "no", "on", "2024-01-01", "0x1F", "1e3", "café"]
    assert [task.id for task in read("".join(f"- {{id: {name}, prompt: x}}\n" for name in ids))] == ids


def test_anchors_and_merge_keys_work(read):
    first, second = read("- &a {id: a, prompt: x, writes: src/}\n- {<<: *a, id: b}")
    assert second == first.model_copy(update={"id": "b"})


def test_no_tools_is_not_the_same_as_leaving_them_out(read):
    tasks = read("- {prompt: a, tools: []}\n- b")
    assert [task.tools for task in tasks] == [[], None]
    assert read(plan_text(tasks)) == tasks


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\n\n  #:-'\"\x85\u2028\t1")))
def test_a_saved_plan_keeps_any_text(text):
    saved = parse_yaml(plan_text([Task(prompt=text, accept=[text])]), "plan")
    assert saved == {"tasks": [{"prompt": text, "accept": [text]}]}


@pytest.mark.parametrize(
    ("extension", "text", "words"),
    [
        ("yaml", "", ["no tasks"]),
        ("json", "", ["no tasks"]),
        ("md", "- [x] Done", ["no tasks"]),
        ("txt", "Do this\nand that", ["plain text"]),
        ("yaml", "task: []", ["unknown key 'task'", "'tasks'"]),
        ("yaml", "- a\n- promt: x", ["task 2", "unknown key 'promt'", "'prompt'"]),
        ("yaml", "- id: a", ["task 1", "prompt is missing"]),
        ("yaml", "- prompt: ' '", ["empty prompt"]),
        ("yaml", "- prompt: a\n  prompt: b", [":2:", "'prompt' is given twice"]),
        ("json", '[{"prompt": "a", "prompt": "b"}]', ["'prompt' is given twice"]),
        ("json", '[{"prompt": "a"},\n{"prompt": "b"},]', [":2:", "trailing commas"]),
        ("json", '["\\ud800"]', ["Task 1", "not a character"]),
        ("yaml", "- a\n---\n- b", ["second document"]),
        ("yaml", "- a\n- prompt: Fix: this", [":2:", "quote"]),
        ("yaml", "- a\n- prompt: 'open\n- b\n- c", [":2:", "not valid YAML"]),
        ("yaml", "- prompt: Répare le bug #12 vite", ["'#12'", "comment"]),
        ("yaml", "- prompt: x\n  checks: ! grep TODO a", [":2:", "tag"]),
        ("yaml", "- prompt: x\n  writes: *.py", [":2:", "quote"]),
        ("yaml", "- prompt: x\n  accept:\n  - Speed: fast", ["accept[1] should be text"]),
        ("yaml", "- a\n- \x1b[0m", [":2:", "not valid YAML"]),
        ("yaml", "- prompt: x\n  writes: a.py, b.py", ["match nothing", "list"]),
        ("yaml", "- {prompt: x, checks: ''}", ["not a command"]),
        ("yaml", "- {id: a, prompt: x}\n- {id: A, prompt: y}", ["Duplicate id 'A'", "1 and 2"]),
        ("yaml", "- {id: api, prompt: x}\n- {prompt: y, after: apy}", ["unknown task 'apy'", "'api'"]),
        ("yaml", "- {id: a, prompt: x, after: a}", ["cycle: a after a"]),
        ("yaml", "&a [*a]", ["no anchor"]),
        pytest.param("yaml", LAUGHS, ["aliases expanded"], id="laughs"),
        pytest.param("yaml", "[" * 100_000, ["nest"], id="deep yaml"),
        pytest.param("json", "[" * 100_000, ["nested"], id="deep json"),
        pytest.param("md", "> " * 500 + "- [ ] x", ["nested"], id="deep markdown"),
        pytest.param("md", "- [ ] x\n" * 20_001, ["20,000 lines"], id="long"),
        pytest.param("json", " " * (8 * 2**20 + 1), ["limit of 8 MB"], id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(read, extension, text, words):
    with pytest.raises(HarnessError) as error:
        read(text, extension)
    assert all(word in str(error.value) for word in [f"plan.{extension}", *words]), error.value
    assert error.value.hint


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(HarnessError, match=r"none\.yaml: No such file"):
        read_plan(tmp_path / "none.yaml")


def test_too_many_tasks_are_refused(read):
    with pytest.raises(HarnessError, match="limit of 20,000"):
        read(json.dumps(["x"] * (MAX_TASKS + 1)), "json")


def test_a_chain_of_thousands_is_fine_and_a_cycle_in_it_is_found():
    tasks = [Task(id=f"t{n}", prompt="x", after=[f"t{n + 1}"]) for n in range(5000)]
    assert len(complete([*tasks, Task(id="t5000", prompt="x")])) == 5001
    with pytest.raises(HarnessError, match=r"cycle: t0 after t1 after .* \.\.\. after t5000 after t0"):
        complete([*tasks, Task(id="t5000", prompt="x", after=["t0"])])


def test_a_planner_cannot_bring_commands_backends_or_rights():
    extra = {"checks": ["make x"], "backend": "mine", "tools": ["bash"], "agent": "root"}
    tasks, [warning] = from_planner([{"id": 1, "prompt": "x", "writes": "a/", **extra}, {"prompt": "y"}])
    assert tasks == [Task(id="1", prompt="x", writes=["a/"]), Task(id="y", prompt="y")]
    assert all(repr(key) in warning for key in extra)


@pytest.mark.parametrize("raw", [[], [{"id": "a"}], [{"prompt": "x", "after": ["nobody"]}]])
def test_a_planners_invalid_plan_is_refused(raw):
    with pytest.raises(HarnessError):
        from_planner(raw)
