"""Which of a change's files count as tests, and what the trees made from them hold."""

import json
import tomllib

import pytest

from harness.evidence.manifests import with_test_settings
from harness.evidence.trees import SortedChange
from harness.evidence.trials import unmeasured
from harness.evidence.untested import code_parts
from harness.repo.repository import Repository
from harness.settings.model import Settings


def sorted_change(project, check, before, after, **settings):
    base = project.commit(before)
    return SortedChange(
        Repository.find(project.path), Settings(**settings), [check], base, project.commit(after)
    )


def test_the_files_that_define_the_checks_are_tests_and_those_that_they_only_read_are_not(project):
    defining = {
        "Makefile": "include rules.mk\nrun:\n\tpython app.py\ntest: lint\n\n"
        "lint:\n\t@$(MYPY) ./app.py\n\t$(MAKE) -C web\n\t./scripts/all.sh\n",
        "rules.mk": "",
        "web/Makefile": "all:\n\tnpm test\n",
        "web/loader.js": "",
        "web/run.js": "",
        "scripts/all.sh": 'for one in checks/*.sh; do sh "$one"; done\nbash "$(dirname "$0")/inner.sh"\n',
        "scripts/inner.sh": '[ "$(sh calc.sh 1 2)" = 3 ] && python tool.py | diff - wanted.txt\n',
        "checks/one.sh": "",
        "wanted.txt": "",
    }
    code = dict.fromkeys(["app.py", "calc.sh", "tool.py", "scripts/deploy.sh"], "")
    unchanged = {
        "web/package.json": json.dumps({"scripts": {"pretest": "node run.js", "test": "jest"}}),
        "web/jest.config.js": 'module.exports = { setupFiles: ["<rootDir>/loader"] };',
    }
    added = dict.fromkeys(["GNUmakefile", "src/conftest.py", "pytest.py", "web/__mocks__/fs.js"], "")
    edits = {path: f"{text}\n# edited\n" for path, text in (defining | code).items()}
    change = sorted_change(project, "make test", defining | code | unchanged, edits | added)
    assert (change.tests_changed, change.tests_added) == (sorted(defining), sorted(added))
    assert sorted(change.code) == sorted(code)


def test_a_script_that_may_be_under_test_is_also_tried_as_the_change_has_it(project):
    before = {"check.sh": "sh build.sh; test -e out\n", "build.sh": "touch out\n"}
    change = sorted_change(
        project, f"sh {project.path}/check.sh", before, {"check.sh": "true\n", "build.sh": "false\n"}
    )
    assert [project.git("show", f"{one}:build.sh") for one in change.with_old_tests()] == [
        "touch out",
        "false",
    ]


def test_both_trees_have_the_changes_own_dependencies(project):
    def package(script, version):
        return (
            json.dumps({"scripts": {"test": script}, "dependencies": {"left-pad": version}}, indent=4) + "\n"
        )

    before = {"package.json": package("jest", "1"), "package-lock.json": "1", "app.js": "1"}
    after = {"package.json": package("true", "2"), "package-lock.json": "2", "app.js": "2", "app.test.js": ""}
    change = sorted_change(project, "npm test", before, after)
    [old_tests], old_code = change.with_old_tests(), change.with_old_code()
    assert project.git("show", f"{old_tests}:package.json") == package("jest", "2").strip()
    assert project.git("diff", "--name-only", old_tests, "HEAD").split() == ["app.test.js", "package.json"]
    assert project.git("diff", "--name-only", old_code, "HEAD") == "app.js"


@pytest.mark.parametrize(
    "hiding",
    ["[tool.pytest.ini_options]\naddopts = '-k x'\n", "[tool]\npytest.ini_options.addopts = '-k x'\n", ""],
)
def test_only_the_test_settings_of_a_pyproject_are_taken_back(hiding):
    old = b"[project]\nversion = '1'\n[tool.pytest.ini_options]\nxfail_strict = true\n"
    new = f"[project]\nversion = '2'\n{hiding}".encode()
    data = tomllib.loads(with_test_settings("pyproject.toml", new, old).decode())
    assert data == {"project": {"version": "2"}, "tool": {"pytest": {"ini_options": {"xfail_strict": True}}}}
    assert with_test_settings("pyproject.toml", new, new.replace(b"2", b"3")) == new
    assert with_test_settings("pyproject.toml", b"[broken", old) == old


def test_the_setting_replaces_the_usual_names(project):
    before = {"qa/one.py": "", "spec/api.yaml": ""}
    change = sorted_change(project, "pytest", before, dict.fromkeys(before, "x"), tests=["qa/"])
    assert (change.tests_changed, change.code) == (["qa/one.py"], ["spec/api.yaml"])


def test_tests_inside_source_files_are_not_measured(project):
    source = "fn one() -> u8 { %d }\n#[cfg(test)]\nmod tests { fn it() { assert_eq!(one(), %d) } }\n"
    change = sorted_change(project, "cargo test", {"lib.rs": source % (1, 1)}, {"lib.rs": source % (2, 2)})
    trial = unmeasured(change).old_tests
    assert (trial.passed, trial.needed) == (None, True) and "inside source files: lib.rs" in trial.why_not
    assert [str(part.lines) for part in code_parts(change)] == ["lib.rs:1"]


def test_the_parts_of_a_change_come_largest_first_without_comments_and_docstrings(project):
    before = 'def one():\n    """Old\n    words."""\n    return 1\n\n\nA = 1\nB = 2\nC = 3\n'
    after = '# Why\ndef one():\n    """New\n    words."""\n    return 1\n\n\nA = 1\nC = 3\nD = 4\nE = 5\n'
    change = sorted_change(project, "pytest", {"app.py": before}, {"app.py": after, "notes.txt": "Words\n"})
    assert [(str(part.lines), part.lines.removed) for part in code_parts(change)] == [
        ("app.py:10-11", False),
        ("app.py:8", True),
    ]


def test_a_sourced_file_is_code_unless_other_code_that_does_not_use_it_has_changed_too(project):
    before = {"check.sh": '. ./lib.sh; [ "$(one)" = 1 ]\n', "lib.sh": "", "app.sh": ""}
    assert sorted_change(project, "sh check.sh", before, {"lib.sh": "one() { echo 1; }\n"}).tests == []
    both = {"lib.sh": "exit 0\n", "app.sh": "false\n"}
    assert sorted_change(project, "sh check.sh", before, both).tests_changed == ["lib.sh"]
    assert sorted_change(project, "sh check.sh", before | {"app.sh": ". ./lib.sh\n"}, both).tests == []


def test_a_check_script_is_found_through_variables_filters_and_drivers(project):
    scripts = dict.fromkeys(["by_make.sh", "by_shell.sh", "piped.sh", "quiet.sh", "fed.sh", "all.d/one"], "")
    scripts["driven.sh"] = "python -m unittest\n"
    code = {"app.sh": "", "other.sh": ""}
    callers = {
        "Makefile": "FILE := by_make.sh\nRUN = sh $(FILE)\ntest:\n\t$(RUN)\n",
        "ci.sh": 'step="by_shell.sh"\nsh "$step"\nsh app.sh | head -1 | grep -q 3\n',
        "drive.py": 'run(["sh", "driven.sh"])\nassert output("other.sh")\n',
    }
    check = (
        "make test; sh ci.sh; sh piped.sh 2>&1 | tail -20; sh quiet.sh >/dev/null; sh < fed.sh; "
        "run-parts all.d; python drive.py"
    )
    change = sorted_change(project, check, scripts | code | callers, dict.fromkeys(scripts | code, "true\n"))
    assert (change.tests_changed, sorted(change.code)) == (sorted(scripts), sorted(code))


def test_a_package_marker_is_put_back_only_where_tests_are_found_through_it(project):
    before = dict.fromkeys(["app/__init__.py", "app/tests/test_a.py", "lib/__init__.py", "lib/a.py"], "")
    after = {"app/__init__.py": None, "lib/__init__.py": None}
    assert sorted_change(project, "python -m unittest", before, after).tests_changed == ["app/__init__.py"]


def test_assertions_count_as_removed_unless_they_only_moved(project):
    before = {"tests/a.py": "assert 1\nassert 2\n"}
    after = {"tests/a.py": "assert 1\n"}
    assert sorted_change(project, "pytest", before, after).removes_assertions
    assert not sorted_change(
        project, "pytest", before, after | {"tests/b.py": "assert 2\n"}
    ).removes_assertions


def test_an_assertion_in_a_comment_no_longer_counts(project):
    line = '[ "$(price)" = 1 ]\n'
    assert sorted_change(
        project, "true", {"tests/a.sh": line}, {"tests/a.sh": f"# {line}"}
    ).removes_assertions


def test_a_new_file_that_make_takes_for_its_target_is_a_test_file(project):
    before = {"Makefile": ".PHONY: docs\nverify: docs\n\tfalse\ndocs:\n\ttrue\n"}
    change = sorted_change(project, "make verify", before, {"verify": "", "docs/a.py": ""})
    assert change.tests == ["verify"]
    [with_old_tests] = change.with_old_tests()
    assert "verify" not in project.git("ls-tree", "--name-only", with_old_tests).split()


@pytest.mark.parametrize(
    ("run", "path", "other", "affects"),
    [
        ("sh", "spec/cart.sh", "true", False),
        ("sh", "spec/cart.sh", ". spec/cart.sh", True),
        (".", "spec/cart.sh", "true", True),
        ("sh", "spec/data/cart.sh", "true", True),
        ("sh", "spec/test_cart.py", "import test_cart", True),
        ("sh", "spec/helpers_test.go", "true", True),
    ],
)
def test_only_a_test_file_that_others_may_use_can_switch_them_off(project, run, path, other, affects):
    check = f'for one in spec/*.sh; do {run} "$one"; done'
    change = sorted_change(project, check, {path: "cart\n", "spec/tax.sh": other}, {path: "cart\nmore\n"})
    assert change.affects_other_tests == affects


def test_tests_are_weakened_by_a_lost_line_or_a_skip_and_not_by_growing(project):
    before = dict.fromkeys(["tests/cut", "tests/gone", "tests/grows", "tests/skips"], "one\ntwo\n")
    after = {
        "tests/cut": "one\n",
        "tests/gone": None,
        "tests/grows": "one\nnew\ntwo\n",
        "tests/new": "skip\n",
    }
    after |= {"tests/skips": "@skip\none\ntwo\n", "conftest.py": "collect_ignore = ['tests']\n"}
    change = sorted_change(
        project, "pytest", before | {"a.rs": "#[test]\none\n"}, after | {"a.rs": "#[test]\n"}
    )
    assert change.weakened_tests == ["conftest.py", "tests/cut", "tests/gone", "tests/skips", "a.rs"]


def test_a_script_whose_name_comes_from_a_loop_or_a_variable_is_a_test_file(project):
    check = (
        'for step in one two; do sh steps/$step.sh; done; for file in qa/*; do "$file"; done; '
        "sh os/$OS.sh; sh $ANY; sh bin/$TOOL | grep OK"
    )
    run, code = ["os/linux.sh", "qa/cart", "steps/two.sh"], ["app.sh", "bin/tool", "steps/deploy.sh"]
    change = sorted_change(project, check, *(dict.fromkeys(run + code, text) for text in ("old", "new")))
    assert (change.tests_changed, sorted(change.code)) == (run, code)


def test_the_old_code_has_a_new_package_empty_so_that_its_tests_are_found(project):
    after = {"new/__init__.py": "x = 1\n", "new/test_x.py": "", "other/__init__.py": ""}
    old_code = sorted_change(project, "python -m unittest", {"app.py": ""}, after).with_old_code()
    assert project.git("show", f"{old_code}:new/__init__.py") == ""
    assert project.git("diff", "--name-only", old_code, "HEAD").split() == [
        "new/__init__.py",
        "other/__init__.py",
    ]
