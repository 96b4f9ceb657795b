"""A new source file that .gitignore hides is never lost, and the change does not land without it."""

from pathlib import Path

import pytest

from tests.support.faults import states
from tests.support.project import Project

HIDES = "mkdir -p src/{0}; echo 1 > src/{0}/util.js; echo 'import \"./{0}/util\"' > src/app.js"


def saved_files(project):
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/harness/saved").split()
    return {path for ref in refs for path in project.git("ls-tree", "-r", "--name-only", ref).split()}


@pytest.mark.parametrize("folder", ["lib", "build"])
def test_the_writer_is_told_and_the_whole_change_lands(project, crew, folder):
    project.commit({".gitignore": f"{folder}/\n"})
    crew.hire(f'{HIDES.format(folder)}; [ "$HARNESS_ATTEMPT" = 1 ] || git add -f src')
    project.harness("run", "x")
    assert f"src/{folder}/util.js" in crew.prompts("x")[1]
    assert project.git("ls-files", "src").split() == ["src/app.js", f"src/{folder}/util.js"]


@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm Half || true"])
def test_half_a_change_does_not_land_and_the_file_is_saved(project, crew, then):
    project.commit({".gitignore": "lib/\n"})
    crew.hire(f"{HIDES.format('lib')}; {then}", max_rework=0)
    assert states(project.json("run", "x", status=1)) == {"x": "failed"}
    assert "src/lib/util.js" in project.harness("merge", "x", status=2).stderr
    project.harness("drop", "x")
    assert not project.git("ls-files", "src") and "src/lib/util.js" in saved_files(project)


def test_the_file_of_a_writer_that_was_stopped_is_saved_too(project, crew):
    project.commit({".gitignore": "lib/\n"})
    crew.hire(f"{HIDES.format('lib')}; signal written; await never")
    running = project.start("run", "x")
    crew.wait("written")
    project.harness("stop")
    running.communicate()
    project.harness("clean")
    assert "src/lib/util.js" in saved_files(project)


def test_build_output_and_caches_are_no_source(project, crew):
    output = [
        *("lib/util.js", "lib/util.d.ts", "dist/main.js", "build/lib/pkg/new.py", "src/util.js", "run.log"),
        *("node_modules/dep/index.js", ".venv/bin/activate.sh", "src/__pycache__/a.pyc", "coverage/sort.js"),
        *("src/api_pb2.py", "packages/a/dist/chunk.js", "results.json", "pkg.egg-info/SOURCES.txt"),
        "staticfiles/admin/core.js",
    ]
    project.commit({".gitignore": "".join(f"/{path}\n" for path in output), "packages/a/a.ts": ""})
    made = "; ".join(f"mkdir -p {Path(path).parent}; echo x > {path}" for path in output)
    crew.hire(f"{made}; echo 'util main dist/main.js results.json' > src/util.ts")
    project.harness("run", "x")
    assert len(crew.prompts("x")) == 1 and "results.json" in saved_files(project)
    assert not saved_files(project) & {"node_modules/dep/index.js", "src/__pycache__/a.pyc"}


def test_a_person_is_told_of_an_ignored_file_that_their_change_imports(project, crew):
    project.commit({".gitignore": "lib/\nscratch.py\n"})
    crew.hire()
    mine = Project(Path(project.harness("open", "t").stdout.strip()))
    mine.shell(f"{HIDES.format('lib')}; echo 1 > scratch.py")
    mine.shell(project.harness("merge", "t", status=2).stderr.partition("run: ")[2].splitlines()[0])
    project.harness("merge", "t")
    assert project.git("ls-files", "src", "scratch.py").split() == ["src/app.js", "src/lib/util.js"]


def test_the_same_goes_for_a_worktree_that_a_person_made_with_git(project, crew, tmp_path):
    project.commit({".gitignore": "lib/\nlocal.py\n"})
    project.write({"local.py": ""})
    project.git("worktree", "add", "-q", tmp_path / "side")
    crew.hire()
    mine = Project(tmp_path / "side")
    mine.shell(f"{HIDES.format('lib')}; touch local.py; echo import local > app.py")
    mine.shell(project.harness("merge", mine.path, status=2).stderr.partition("run: ")[2].splitlines()[0])
    project.harness("merge", mine.path)
    assert project.git("ls-files", "src", "local.py").split() == ["src/app.js", "src/lib/util.js"]


def test_after_clean_the_writer_goes_on_with_the_files_that_it_had(project, crew):
    project.commit({".gitignore": "lib/\n"})
    crew.hire(HIDES.format("lib"), max_rework=0)
    project.harness("run", "x", status=1)
    project.harness("clean")
    crew.hire("git add -f src", max_rework=0)
    project.harness("send", "x", "Add it.")
    assert project.git("ls-files", "src").split() == ["src/app.js", "src/lib/util.js"]


@pytest.mark.parametrize(
    ("path", "use"),
    [
        ("bin/deploy", "./bin/deploy"),
        ("src/lib/Makefile", "make -C src/lib"),
        ("src/lib/a.hbs", "show a.hbs"),
    ],
)
def test_scripts_build_files_and_templates_are_source_too(project, crew, path, use):
    project.commit({".gitignore": "lib/\nbin/\n"})
    crew.hire(f"mkdir -p {Path(path).parent}; echo '#!/bin/sh' > {path}; echo {use} > go.sh", max_rework=0)
    assert path in project.harness("run", "x", status=1).stdout
    assert path in saved_files(project)


def test_a_persons_scratch_files_stop_a_merge_only_where_they_are_used(project, crew):
    project.commit({".gitignore": "scratch/\nlocal_settings.py\n"})
    crew.hire()
    mine = Project(Path(project.harness("open", "t").stdout.strip()))
    mine.write({"scratch/test.py": "", "scratch/debug.py": "", "local_settings.py": ""})
    mine.write({"app.py": "import local_settings\n# Run the test first.\nlog.debug(1)\n"})
    project.harness("merge", "t")
    mine.write({"more.py": "from scratch import (\n    debug,\n)\n"})
    assert "names scratch/debug.py, which" in project.harness("merge", "t", status=2).stderr


@pytest.mark.parametrize("path", ["migrations/002_users.sql", "logo.png"])
def test_a_change_does_not_land_without_its_migration_or_an_image_that_it_links(project, crew, path):
    project.commit({".gitignore": "*.sql\n*.png\n"})
    crew.hire(f"mkdir migrations; echo x > {path}; echo '<img src=logo.png>' > index.html", max_rework=0)
    assert path in project.harness("run", "x", status=1).stdout
    assert path in saved_files(project)


def test_what_a_writer_or_a_person_left_ignored_is_saved_but_bulk_output_is_not(project, crew):
    rules = "*.db\n*.xyz\n.env\ndist/\nconfig.h\nmade\n"
    project.commit({".gitignore": rules, ".worktreeinclude": ".env\n", "a.c": '#include "config.h"\n'})
    project.write({".env": "A_TOKEN=tok_9f8e7d6c5b4a39281706\n"})
    build = "mkdir dist; for n in $(seq 201); do echo > dist/$n.js; done; echo > config.h; echo 2 > made"
    build += "; mkdir -p dist/a/b; echo 'print(1)' > dist/a/b/tool.py"
    crew.hire(
        f"{build}; echo mine > notes.xyz; cp a.c b.c; cp .env copy.xyz; echo B=2 >> .env",
        setup="echo 1 > made",
    )
    project.harness("run", "x", "--no-merge")
    theirs = Project(Path(project.harness("path", "x").stdout.strip()))
    theirs.write({"my.db": b"\0rows", "dist/kept.txt": "mine", "dist/a/b/mine.js": "mine"})
    said = project.harness("merge", "x")
    assert "my.db" in said.stdout + said.stderr and not theirs.path.exists()
    tracked = set(project.git("ls-files").split())
    in_output = {"dist/kept.txt", "dist/a/b/mine.js", "dist/a/b/tool.py"}
    assert saved_files(project) - tracked == {"my.db", "notes.xyz", "config.h", *in_output}


def test_a_worktree_stays_while_it_has_an_ignored_repository_or_a_file_too_large_to_save(project, crew):
    project.commit({".gitignore": "*.db\nclone/\n"})
    crew.hire("echo 1 > new; git init -q clone")
    project.harness("run", "x", "--no-merge")
    large = Path(project.harness("path", "x").stdout.strip(), "my.db")
    with large.open("wb") as file:
        file.truncate(101 * 10**6)
    said = project.harness("merge", "x")
    assert "100 MB" in said.stdout + said.stderr and "clone/, my.db" in project.harness("clean").stdout
    assert large.exists()


def test_the_last_copy_of_an_included_file_keeps_a_persons_worktree(project, crew):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "A=1\n"})
    crew.hire()
    mine = Project(Path(project.harness("open", "t").stdout.strip()))
    (project.path / ".env").unlink()
    assert ".env" in project.harness("drop", "t", status=1).stdout and mine.read(".env") == "A=1\n"


def test_a_branch_does_not_land_without_an_ignored_file_in_its_worktree(project, crew, tmp_path):
    project.commit({".gitignore": "lib/\n"})
    project.git("worktree", "add", "-q", tmp_path / "side")
    crew.hire()
    mine = Project(tmp_path / "side")
    mine.write({"p/lib/words.dat": "a"})
    mine.commit({"p/app.py": "open('p/lib/words.dat')"})
    mine.shell(project.harness("merge", "side", status=2).stderr.partition("run: ")[2].splitlines()[0])
    project.harness("merge", "side")
    assert project.git("ls-files", "p").split() == ["p/app.py", "p/lib/words.dat"]
