import pytest

from harness.core.errors import HarnessError
from harness.settings.model import Settings
from harness.settings.reader import read_settings, user_file


@pytest.fixture
def read(tmp_path):
    def read(project="", user="", **flags):
        user_file().parent.mkdir(parents=True, exist_ok=True)
        user_file().write_text(user)
        (tmp_path / "harness.toml").write_bytes(project.encode() if isinstance(project, str) else project)
        return read_settings(tmp_path, flags)

    return read


def test_no_file_is_required(tmp_path):
    assert read_settings(tmp_path, {}) == Settings()


def test_precedence_is_flag_then_environment_then_project_then_user(read, monkeypatch):
    monkeypatch.setenv("HARNESS_JOBS", "3")
    monkeypatch.setenv("HARNESS_MAX_TURNS", "3")
    project = "jobs = 2\nmax_turns = 2\nmax_depth = 2\n"
    found = read(project, project.replace("2", "1") + "pool_size = 1", jobs=4)
    assert (found.jobs, found.max_turns, found.max_depth, found.pool_size) == (4, 3, 2, 1)


def test_tables_merge_by_key_and_the_projects_pattern_wins(read):
    found = read(
        '[env]\nB = "project"\n[shared]\n"*.md" = "lock"',
        '[env]\nA = "user"\nB = "user"\n[shared]\n"*.md" = "union"\n"NEWS.md" = "union"',
    )
    assert found.env == {"A": "user", "B": "project"}
    assert found.rule_for("NEWS.md") == "lock"


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        ("pytest -q", ["pytest -q"]),
        ("true", ["true"]),
        ("[ -f a ] && make", ["[ -f a ] && make"]),
        ('["a", "b"]', ["a", "b"]),
        ("[]", []),
        ("", ["from the file"]),
    ],
)
def test_an_environment_variable_is_one_value_or_json(read, monkeypatch, text, checks):
    monkeypatch.setenv("HARNESS_CHECKS", text)
    assert read('checks = "from the file"').checks == checks


def test_the_environment_variables_that_agents_get_are_not_settings(read, monkeypatch):
    for name in ("TASK", "ROLE", "BASE", "HOME", "DEPTH", "ATTEMPT", "SLOT", "PORT"):
        monkeypatch.setenv(f"HARNESS_{name}", "7")
    assert read() == Settings()


def test_a_bad_environment_variable_is_named(read, monkeypatch):
    monkeypatch.setenv("HARNESS_JOBS", "many")
    with pytest.raises(HarnessError, match="HARNESS_JOBS: jobs should be a whole number, not 'many'"):
        read()


def test_env_values_stay_as_typed(read):
    assert read("[env]\nA = 3.10\nB = true\nC = 8").env == {"A": "3.10", "B": "true", "C": "8"}


def test_a_backends_command_may_be_one_text(read):
    found = read("[backends.mine]\ncommand = \"agent --name 'a b'\"")
    assert found.backends["mine"].command == ["agent", "--name", "a b"]


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(read):
    text = 'checks = """\na\nb"""\n'
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig")).checks == ["a\nb"]


def test_settings_survive_being_stored_with_a_run(read):
    found = read('[shared]\nx = { regenerate = "make" }\ny = "lock"\n[backends.a]\nacp = "a b"')
    assert Settings.model_validate(found.model_dump(mode="json")) == found


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("check = 'x'", ["unknown key 'check'", "'checks'"]),
        ("Jobs = 1", ["unknown key 'Jobs'", "'jobs'"]),
        ("[backends.a]\ncomand = 'x'", ["'backends.a.comand'", "'command'"]),
        ("[shared]\nx = { regenerat = 'x' }", ["'shared.x.regenerat'", "'regenerate'"]),
        ("[env]\njobs = 2", ["'jobs' is a top-level key", "[env]"]),
        ("[env]\nchecks = ['x']", ["'checks' is a top-level key"]),
        ("[shared]\nchecks = ['x']", ["'checks' is a top-level key", "[shared]"]),
        ("[backends.a]\ncommand = 'x'\nmodel = 'm'", ["'model' is a top-level key", "[backends.a]"]),
        ("[backends.a]", ["backends.a needs either"]),
        ("[backends.a]\ncommand = 'x'\nacp = 'y'", ["backends.a needs either"]),
        ("[backends.a]\ncommand = []", ["names no program"]),
        ("[shared]\nx = 'locked'", ["shared.x", "'locked'", '"lock"']),
        ("[shared]\n'db\\migrations' = 'lock'", ["match nothing", "'/'"]),
        ("[shared]\n'!x' = 'lock'", ["negated"]),
        ("keep = '../cache'", ["keep", "match nothing"]),
        ("checks = ['']", ["checks", "not a command"]),
        ("checks = true", ["checks", "text"]),
        ("jobs = 0", ["jobs should be greater than 0"]),
        ("jobs = true", ["jobs should be a number"]),
        ("timeout = inf", ["timeout", "finite"]),
        ("timeout = '30m'", ["timeout", "no unit"]),
        ("sandbox = 'on'", ["sandbox", "'required'"]),
        ("branch_prefix = 'my work/'", ["branch_prefix", "branch's name"]),
        ("branch_prefix = '-x'", ["branch_prefix"]),
        ("jobs = 1\njobs = 2\n", ["not valid TOML", "line 2"]),
        ("model = \u201cx\u201d", ["curly quotes"]),
        ("jobs\xa0= 1", ["no-break space"]),
        ("```toml\njobs = 1\n```", ["code fence"]),
        ("jobs = 1".encode("utf-16"), ["not UTF-8"]),
        pytest.param("x = " + "[" * 5000, ["nested"], id="deep"),
        pytest.param("#" * 2**20 + "\n", ["limit of 1 MB"], id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(read, tmp_path, text, words):
    with pytest.raises(HarnessError) as error:
        read(text)
    assert all(word in str(error.value) for word in [str(tmp_path / "harness.toml"), *words]), error.value
    assert error.value.hint


@pytest.mark.parametrize(
    "text",
    [
        "[providers.openai]\nbase_url = 'http://127.0.0.1:1'",
        *(
            f"[env]\n{name} = 'x'"
            for name in ("ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "https_proxy", "CODEX_HOME", "HARNESS_DEPTH")
        ),
    ],
)
def test_only_the_users_own_file_can_say_where_keys_go(read, text):
    with pytest.raises(HarnessError, match="a repository cannot set"):
        read(text)
    assert read(user=text) != Settings()


def test_a_repository_cannot_set_the_environment_variable_for_the_users_key(read):
    with pytest.raises(HarnessError, match=r"env\.WORK_KEY"):
        read("[env]\nWORK_KEY = 'x'", "[providers.work]\napi_key_env = 'WORK_KEY'")


def test_a_repository_can_set_its_own_addresses(read):
    assert "APP_BASE_URL" in read("[env]\nAPP_BASE_URL = 'http://localhost:{port}'").env


def test_a_message_never_shows_a_key(read):
    with pytest.raises(HarnessError) as error:
        read(user="[providers]\nopenai = 'sk-secret'")
    assert "providers.openai" in str(error.value) and "sk-secret" not in str(error.value)
