"""Known secrets are refused in commits, and redacted everywhere else."""

# ruff: noqa: F811

import base64
import gzip
import hashlib
import json
import zipfile
from pathlib import Path

import pytest

from tests.support.github_server import hub, script  # noqa: F401
from tests.support.model_server import Call, ModelServer, Say
from tests.support.project import Project

SECRET = "tok_9f8e7d6c5b4a39281706"
KEY = "sk-with-no-digit"
LEAK = f"TOKEN = '{SECRET}'\n"
DOTENV = f"SERVICE_TOKEN={SECRET}\n"


@pytest.fixture(autouse=True)
def included(project, crew):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": DOTENV})
    crew.hire()


@pytest.fixture
def origin(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", tmp_path / "origin")
    project.git("remote", "add", "origin", tmp_path / "origin")
    project.git("push", "-qu", "origin", "main")
    return Project(tmp_path / "origin")


def run(project, crew, *options, task="a", **expected):
    done = project.harness("run", "--plan", crew.plan(task), *options, **expected)
    return done.stdout + done.stderr


def history(project, refs="main"):
    return project.git("log", "-p", "--text", refs)


def stored(project):
    """All that the harness keeps of its runs."""
    files = (file for file in (project.path / ".git/harness").rglob("*") if file.is_file())
    return "".join(file.read_text(errors="replace") for file in files)


def test_a_listed_file_has_known_secrets_even_if_git_does_not_ignore_it(project):
    project.write({".gitignore": ""})
    project.git("commit", "-qam", "Ignore nothing")
    Path(project.harness("open", "t").stdout.strip(), "prod.cfg").write_text(DOTENV)
    assert "SERVICE_TOKEN in .env" in project.harness("merge", "t", status=1).stdout
    assert SECRET not in history(project) + stored(project)


def test_a_copy_of_an_included_file_is_neither_committed_nor_pushed(project, crew, origin):
    crew.hire("sed -i.bak s/SERVICE/OTHER/ .env; echo new > a.txt", max_rework=0)
    said = run(project, crew, "--push", status=1)
    assert ".env.bak" in said and "SERVICE_TOKEN in .env" in said and SECRET not in said
    assert SECRET not in history(origin) + history(project, "--branches")
    project.harness("merge", "a", "--no-review", "--push", status=1)
    assert SECRET not in history(origin) + history(project, "--branches")


def test_a_secret_in_an_archive_or_in_base64_is_refused(project):
    worktree = Path(project.harness("open", "t").stdout.strip())
    (worktree / "damaged.gz").write_bytes(gzip.compress(b"harmless")[:12])
    (worktree / "backup.gz").write_bytes(gzip.compress(DOTENV.encode() * 9))
    with zipfile.ZipFile(worktree / "deploy.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(".env", DOTENV * 9)
    (worktree / "secret.yaml").write_bytes(b"auth: " + base64.b64encode(f"user:{SECRET}\n".encode()))
    said = project.harness("merge", "t", status=1).stdout
    assert all(f"{name} holds" in said for name in ("backup.gz", "deploy.zip", "secret.yaml"))
    project.commit({"public.txt": SECRET})
    project.harness("merge", "t")
    assert {"damaged.gz", "secret.yaml"} <= set(project.git("ls-files").split())


@pytest.mark.parametrize(
    "leak",
    [
        "cp .env copy",
        "printf '\\0\\1%s\\0' $SERVICE_TOKEN > copy",
        'touch "copy-$SERVICE_TOKEN"',
        'ln -s "$SERVICE_TOKEN" copy',
        'git commit -qam "Use $SERVICE_TOKEN"',
    ],
)
@pytest.mark.slow
def test_a_writer_is_told_of_a_secret_and_its_next_attempt_lands_without_it(project, crew, leak):
    crew.hire(f'. ./.env; rm -f copy*; echo $$ > a.txt; if [ "$HARNESS_ATTEMPT" = 1 ]; then {leak}; fi')
    run(project, crew)
    _, second = crew.prompts("a")
    assert "SERVICE_TOKEN in .env" in second and SECRET not in second + history(project)


@pytest.mark.parametrize(
    "text",
    [
        f'# Local\r\nexport SERVICE_TOKEN="{SECRET}" # mine\r\n',
        f"\ufeffSERVICE_TOKEN = '{SECRET}'",
        f"DATABASE_URL=postgres://app:{SECRET}@db.example/app\n",
        DOTENV.encode("utf-16"),
    ],
)
@pytest.mark.slow
def test_a_branch_from_elsewhere_does_not_land_with_a_secret(project, text):
    project.write({".env": text})
    project.branch("theirs", {"settings.py": LEAK})
    said = project.harness("merge", "theirs", "--no-review", status=1).stdout
    assert "settings.py" in said and SECRET not in said + history(project)
    assert "settings.py" in project.harness("merge", "theirs", "--dry-run", status=1).stdout


def added_and_removed(project):
    first = project.branch("theirs", {"settings.py": LEAK})
    project.git("switch", "-q", "theirs")
    project.commit({"settings.py": "TOKEN = None\n"})
    project.git("switch", "-q", "main")
    return first


@pytest.mark.parametrize("strategy", ["merge", "rebase"])
def test_a_secret_in_an_earlier_commit_is_not_pushed_but_can_be_squashed_away(project, origin, strategy):
    first = added_and_removed(project)
    said = project.harness("merge", "theirs", "--push", "--strategy", strategy, status=1).stdout
    assert first[:12] in said and "--strategy squash" in said
    project.harness("merge", "theirs", "--push", "--strategy", "squash")
    assert "TOKEN = None" in history(origin) and SECRET not in history(origin)


def test_a_key_typed_into_a_tracked_file_that_git_is_told_to_skip_is_a_secret(project):
    key = "sk_4Hq81mZx02LpWq93Kd7a"
    project.commit({"local.ini": "api_key = fill-in\n"})
    project.branch("copy", {"notes.txt": f"{key}\n"})
    project.git("update-index", "--skip-worktree", "local.ini")
    project.write({"local.ini": f"api_key = {key}\n"})
    assert "api_key in local.ini" in project.harness("merge", "copy", "--no-review", status=1).stdout
    assert key not in history(project)


def test_a_login_that_writers_may_read_is_a_secret_but_its_host_is_not(project, crew):
    token, host = "npm_a8Kd93jfLq02MxZp77aaBc", "db.c9a1k3x8z2.example.com"
    (Path.home() / ".npmrc").write_text(f"//registry.example.com/:_authToken={token}\n")
    (Path.home() / ".pgpass").write_text(f"{host}:5432:app:app:Zk38dhQ91mmxP0aa72Lq\n")
    project.branch("copy", {".npmrc": (Path.home() / ".npmrc").read_text()})
    project.branch("address", {"db.ini": f"host = {host}\n"})
    done = project.harness("merge", "copy", "address", "--no-review", status=1)
    assert "in ~/.npmrc" in done.stdout and token not in done.stdout + history(project)
    assert host in project.read("db.ini")


def test_a_pull_request_is_not_opened_with_a_secret_in_its_history(project, hub):
    added_and_removed(project)
    assert "settings.py" in project.harness("merge", "theirs", "--pr", status=1).stdout
    assert (hub.branches, hub.pulls) == (["main"], [])


def test_a_secret_in_the_content_behind_an_lfs_pointer_is_refused(project):
    oid = hashlib.sha256(LEAK.encode()).hexdigest()
    project.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": LEAK})
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(LEAK)}\n"
    project.branch("theirs", {"dump.db": pointer})
    assert "dump.db holds" in project.harness("merge", "theirs", "--no-review", status=1).stdout


def test_a_secret_that_only_a_merge_commit_brings_is_found_deep_in_a_large_file(project):
    project.branch("side", {"side.txt": "side"})
    project.branch("theirs", {"c.txt": "c"})
    project.shell("git switch -q theirs && git merge -q --no-commit side")
    project.commit({"large.txt": "x" * (2**20 - 9) + SECRET})
    project.git("switch", "-q", "main")
    assert "large.txt holds" in project.harness("merge", "theirs", "--no-review", status=1).stdout


def test_a_persons_secret_stays_uncommitted_in_their_worktree(project):
    project.harness("open", "mine", "--", "cp", ".env", "notes.txt")
    folder = Path(project.harness("path", "mine").stdout.strip())
    assert "notes.txt" in project.harness("merge", "mine", status=1).stdout
    assert SECRET not in history(project, "--branches") and (folder / "notes.txt").read_text() == DOTENV
    (folder / "notes.txt").write_text("SERVICE_TOKEN=\n")
    project.harness("merge", "mine")
    assert project.read("notes.txt") == "SERVICE_TOKEN=\n"


def test_a_message_to_a_writer_brings_no_secret_into_the_journal_or_the_branch(project, crew):
    crew.hire('echo $$ > a.txt; if [ "$HARNESS_ATTEMPT" != 1 ]; then cp .env copy; fi', max_rework=0)
    run(project, crew, "--no-merge")
    project.harness("send", "a", f"Use {SECRET}", status=1)
    assert SECRET not in stored(project) + crew.prompts("a")[1] + history(project, "--branches")


def test_a_model_key_that_the_base_holds_may_stay_but_not_spread(project, crew, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.commit({"old.py": f"KEY = '{KEY}'\n"})
    crew.hire({"a": "echo more >> old.py", "b": "cp old.py new.py"}, max_rework=0)
    run(project, crew)
    assert "OPENAI_API_KEY" in run(project, crew, task="b", status=1)
    assert KEY not in crew.prompts("a", "reviewer")[0]


def test_refused_work_lands_once_the_user_has_committed_the_value_to_the_target(project, crew):
    crew.hire(f"echo {SECRET} > link.md", max_rework=0)
    assert "commit that value" in " ".join(run(project, crew, status=1).split())
    project.commit({"public.md": SECRET})
    project.harness("merge", "a")
    assert SECRET in project.read("link.md")


def test_placeholders_paths_and_what_the_base_holds_are_no_secrets(project, crew, monkeypatch):
    old, url = "key_that_is_public_0123", "postgres://postgres:postgres@localhost:5432/app"
    project.commit({"old.py": old})
    project.write(
        {".env": f"{DOTENV}OLD_KEY={old}\nAPI_KEY=your-api-key-goes-here\nPASSWORD=dev1\nDB={url}\n"}
    )
    monkeypatch.setenv("CACHE_KEY", project.head)
    monkeypatch.setenv("CREDENTIALS_FOLDER", str(crew.folder))
    crew.hire("grep -v SERVICE .env > .env.example", checks=[crew.shell("grep -q SERVICE_TOKEN=tok .env")])
    run(project, crew)
    assert old in project.read(".env.example") and old in crew.prompts("a", "reviewer")[0]


@pytest.mark.parametrize("source", ["variable", "setting", "file"])
def test_what_a_check_prints_is_redacted_everywhere(project, crew, monkeypatch, source):
    project.write({".env": DOTENV if source == "file" else ""})
    if source == "variable":
        monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    env = {"SERVICE_TOKEN": SECRET} if source == "setting" else {}
    check = '. ./.env; echo "it is $SERVICE_TOKEN"; test "$(wc -l < a.txt)" -gt 2'
    crew.hire(checks=[check], env=env)
    said = run(project, crew, "--json")
    said += project.harness("log", "a").stdout + project.harness("report", "-o", "-").stdout
    prompts = [crew.prompts("a")[1], *crew.prompts("a", "reviewer")]
    assert all("it is [redacted]" in prompt for prompt in prompts)
    assert SECRET not in said + stored(project) + "".join(prompts)


def test_output_that_is_cut_in_the_middle_of_a_secret_shows_no_part_of_it(project, crew):
    endless = '. ./.env; for n in $(seq 60000); do printf %s "$SERVICE_TOKEN"; done; false'
    crew.hire(checks=[endless], max_rework=0)
    said = run(project, crew, "--json", status=1)
    output = json.loads(said[: said.rindex("}") + 1])["tasks"][0]["checks"][0]["output"]
    head, _, tail = output.split("\n")
    assert head and tail and not (head + tail).replace("[redacted]", "")


def test_a_review_its_report_and_the_diff_do_not_show_a_secret(project, crew):
    project.branch("theirs", {"settings.py": LEAK, "long.js": "x" * 65_525 + SECRET})
    project.harness("review", "theirs", status=1)
    project.harness("report", "-o", "page.html")
    diff = project.harness("diff", "theirs")
    for text in (crew.prompts("theirs", "reviewer")[0], project.read("page.html"), diff.stdout):
        assert "[redacted]" in text and SECRET[:8] not in text
    assert "git diff" in diff.stderr


def test_a_secret_in_a_task_reaches_no_prompt_name_or_message(project, crew):
    crew.hire("echo new > a.txt; cp $PROMPT prompt.txt")
    said = project.harness("run", f"Use {SECRET}").stdout
    assert SECRET[4:12] not in said + history(project) + stored(project)


def test_a_secret_in_a_writers_proposed_message_is_redacted_before_the_subject_is_cut(project, crew):
    crew.hire(
        f"""echo new > a.txt; result '{{"status": "ok", "commit_message": "{"x" * 55}{SECRET * 9}"}}'"""
    )
    run(project, crew)
    assert "x[redacted]" in history(project) and SECRET[:8] not in history(project)


def test_a_notification_has_no_secret(project, crew):
    crew.hire("cat .env >&2; false", max_rework=0)
    run(project, crew, status=1, env={"HARNESS_NOTIFY": f"cat >> '{crew.folder}/notices'"})
    assert "SERVICE_TOKEN=[redacted]" in (crew.folder / "notices").read_text()


def test_resume_has_the_settings_and_checks_that_hold_a_secret(project, crew):
    other = "other_1234567890abcdef"
    check = f'test "$API_TOKEN" = {other} && grep -q {SECRET} .env'
    crew.hire(env={"API_TOKEN": other}, checks=[check])
    project.write({"a.txt": "in the way\n"})
    run(project, crew, task={"id": "a", "checks": [f"grep -qF {SECRET} .env"]}, status=1)
    assert other not in stored(project) and SECRET not in stored(project)
    project.git("checkout", "a.txt")
    project.write({".env": ""})
    assert "no longer" in project.harness("resume", status=2).stderr
    project.write({".env": DOTENV})
    project.harness("resume")
    assert project.read("a.txt") == "a\na\n"


def test_an_agent_that_rewrites_a_file_keeps_the_secret_that_it_cannot_see(project, crew, monkeypatch):
    calls = [
        Call("read", {"path": ".env"}),
        Call("write", {"path": ".env", "content": "RENAMED=[redacted]\n"}),
        Call("write", {"path": ".env", "content": "A=1\nSERVICE_TOKEN=[redacted]\n"}),
        Call("edit", {"path": ".env", "old": "TOKEN=[redacted]", "new": "TOKEN=[redacted]\nB=2"}),
        Call("bash", {"command": "cksum < .env > sum; seq 30000; cat .env"}),
        Call("finish", {"status": "ok"}),
    ]
    with ModelServer([Say(calls=[one]) for one in calls]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        crew.hire(backend="builtin", model="openai/scripted")
        run(project, crew, "--no-review")
    results = server.requests[-1].results
    assert "Nothing was written" in results[1] and SECRET not in str(results) + stored(project)
    project.write({"expected": f"A=1\n{DOTENV}B=2\n"})
    project.shell("cksum < expected | cmp - sum")


def test_rejected_attempts_expire_with_the_saved_work(project, crew):
    crew.hire('echo "try $HARNESS_ATTEMPT" > a.txt', checks=["grep -q 2 a.txt"])
    run(project, crew)
    for options in ((), ("--expire", "1"), ("--expire", "0", "--dry-run")):
        project.harness("clean", *options)
        assert "try 1" in history(project, "--glob=refs/harness/attempts")
    project.git("branch", "harness/on-top", project.git("rev-parse", "--glob=refs/harness/attempts"))
    assert "refs/harness/attempts/" not in project.harness("clean", "--expire", "0").stdout
    project.git("branch", "-D", "harness/on-top")
    assert "refs/harness/attempts/" in project.harness("clean", "--expire", "0").stdout
    assert "try 1" not in history(project, "--all")


@pytest.mark.parametrize("password", ["Tr0ub4dor", "correct-horse-battery-staple"])
def test_a_copy_of_a_file_with_a_plain_password_is_refused(project, crew, password):
    project.write({".env": f"DEBUG=1\nDB_PASSWORD={password}\n"})
    crew.hire("sed -i.bak s/DEBUG=1/DEBUG=0/ .env", max_rework=0)
    assert ".env.bak holds a copy of .env" in run(project, crew, status=1)
    assert password not in history(project, "--branches")


def test_placeholders_can_be_copied_to_an_example_and_from_there(project, crew):
    project.write({".env": "API_KEY=your-key-goes-here\n"})
    crew.hire({"a": "cp .env .env.example", "b": "cp .env .env.test"}, max_rework=0)
    run(project, crew)
    run(project, crew, task="b")
    assert project.git("ls-files", ".env.*").split() == [".env.example", ".env.test"]


@pytest.mark.parametrize("path", [".env", "api/.env"])
def test_an_ignored_env_file_is_known_without_being_included(project, crew, path):
    project.commit({".worktreeinclude": ""})
    project.write({".env": "", path: DOTENV})
    crew.hire(f"cp {project.path / path} env.sample", max_rework=0)
    assert f"SERVICE_TOKEN in {path}" in run(project, crew, status=1)


@pytest.mark.parametrize("opened", [True, False])
def test_a_secret_that_only_a_persons_worktree_has_is_refused(project, tmp_path, opened):
    if not opened:
        project.git("worktree", "add", "-q", tmp_path / "t")
    folder = Path(project.harness("open", "t").stdout.strip()) if opened else tmp_path / "t"
    Project(folder).write({".env": "NEW_TOKEN=new_0123456789abcdef\n", "a.py": "new_0123456789abcdef"})
    assert "NEW_TOKEN in .env" in project.harness("merge", folder, status=1).stdout


def test_made_up_values_in_a_writers_env_file_and_a_committed_one_are_no_secrets(project, crew):
    crew.hire("echo TEST_KEY=made_up_0123456789 | tee .env > .env.test")
    run(project, crew, "--no-merge")
    project.harness("merge", "a")
    project.git("switch", "-qc", "mine")
    project.commit({".env.test": "TEST_KEY=made_up_9876543210\n"})
    project.harness("merge", "mine", "--onto", "main")


def test_tokens_in_addresses_and_under_short_names_are_redacted(project, crew):
    lines = ["DB_PWD=1{}", "REPO=https://2{}@git.test/a", "CHAT_WEBHOOK_URL=https://chat.test/hooks/T1/3{}"]
    project.write({".env": "\n".join(line.format(SECRET) for line in lines)})
    crew.hire(checks=["cat .env; false"], max_rework=0)
    said = run(project, crew, status=1)
    assert said.count("[redacted]") >= 3 and SECRET not in said + stored(project)


def test_settings_that_only_describe_a_secret_and_placeholder_keys_can_land(project, crew, monkeypatch):
    harmless = {
        "TOKEN_URL": "https://login.example.com/oauth2/token",
        "TOKENIZER_MODEL": "bert-base-uncased-v2-large",
        "AUTH_DOMAIN": "myapp-12345.firebaseapp.com",
        "SECRET_NAME": "prod/app/database-v2",
        "PRIVATE_KEY_PATH": "./certs/dev-2024.pem",
        "PASSWORD_HASHER": "django.contrib.auth.hashers.PBKDF2PasswordHasher",
        "STRIPE_PUBLISHABLE_KEY": "pk_test_51Habcdefghijk12345",
        "S3_KEY": "uploads/2024/report-final.csv",
    }
    project.write({".env": DOTENV + "".join(f"{name}={value}\n" for name, value in harmless.items())})
    monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
    crew.hire(f"echo not-needed {' '.join(harmless.values())} > a.txt", max_rework=0)
    run(project, crew)
    assert project.read("a.txt").split() == ["not-needed", *harmless.values()]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", f"API_KEYS=first,{SECRET}"),
        (".env", f"DBPASS={SECRET}"),
        (".env", f"DSN=app:{SECRET}@tcp(db:3306)/app"),
        ("infra/prod.tfvars", f'db_password = "{SECRET}"'),
        ("config/secrets.yml", f"api_key: {SECRET}"),
        ("wp-config.php", f"define('DB_PASSWORD', '{SECRET}');"),
        (".env", f"A_TOKEN=`{SECRET}`"),
        (".env", f"A_TOKEN=${{OTHER:-{SECRET}}}"),
        (".env", f"APP_KEY=base64:{SECRET}"),
        (".env", f"HASH_SALT={SECRET}"),
        (".env", f'FLAGS="--password {SECRET}"'),
        ("apps/web/.env.local", f"A_TOKEN={SECRET}"),
        ("local.properties", f"API_KEY={SECRET}"),
    ],
    ids=lambda _: "case",  # Or $PYTEST_CURRENT_TEST would hold the secret.
)
@pytest.mark.slow
def test_a_secret_is_known_in_the_other_usual_files_and_forms(project, crew, path, text):
    project.commit({".gitignore": f".env\n{path}\n"})
    project.write({".env": "", path: text})
    project.branch("p", {"a.py": LEAK})
    assert f" in {path}" in project.harness("merge", "p", "--no-review", status=1).stdout


def test_any_ignored_file_and_a_ci_token_are_known_but_build_output_is_not(project, crew, monkeypatch):
    project.commit({".gitignore": ".env\nmine/\n*.cfg\ndist/\nlib/\n*.jks\n", "src/fake.ts": ""})
    places = ("a/b/c/d/odd.cfg", "mine/deep/er/notes", "dist/.env")
    project.write({path: f"token: {index}{SECRET}\n" for index, path in enumerate(places)})
    project.write(dict.fromkeys(("dist/a.js", "lib/fake.js"), "token = 'made_up_1a2b3c4d5e6f'"))
    project.write({"release.jks": bytes(range(256))})
    monkeypatch.setenv("CI_JOB_TOKEN", f"glcbt-{SECRET[::-1]}")
    printed = f"cd {project.path}; cat {' '.join(places)} >&2; echo $CI_JOB_TOKEN >&2; false"
    crew.hire({"a": printed, "c": "echo made_up_1a2b3c4d5e6f > fixture"}, max_rework=0)
    run(project, crew, task="c")
    said = run(project, crew, status=1) + stored(project)
    assert "token: [redacted]" in said and SECRET not in said and SECRET[::-1] not in said
    crew.hire(f"cp {project.path}/release.jks store; echo $CI_JOB_TOKEN > ci", max_rework=0)
    said = run(project, crew, task="b", status=1)
    assert "a copy of release.jks" in said and "$CI_JOB_TOKEN" in said


@pytest.mark.slow
def test_a_refused_secret_stays_refused_and_redacted_once_it_is_no_longer_set(project, crew, monkeypatch):
    other = "mw55Jd19QsYc72NeUf60Tb"
    monkeypatch.setenv("DEPLOY_TOKEN", other)
    project.write({".env": "DB_PASSWORD=hunter2\nDEBUG=1\n"})
    crew.hire("echo $DEPLOY_TOKEN > a.txt; cp .env copy", max_rework=0)
    run(project, crew, status=1)
    monkeypatch.delenv("DEPLOY_TOKEN")
    project.write({".env": DOTENV})
    said = project.harness("merge", "a", status=1).stdout + project.harness("diff", "a").stdout
    assert "a.txt holds $DEPLOY_TOKEN" in said and "copy holds a copy of .env" in said
    assert other not in said + stored(project) + history(project, "--branches")

    crew.hire("rm copy")
    monkeypatch.setenv("DEPLOY_ID", other)
    project.harness("send", "a", "That value is no secret")
    assert other in history(project)
