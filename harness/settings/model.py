"""Every setting, with its default."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from harness.core.model import Texts, Written
from harness.core.patterns import matches


class Regenerate(Written):
    regenerate: str
    """The shell command that makes the file anew."""


SharedRule = Literal["lock", "union"] | Regenerate


class BackendSettings(Written):
    """A program that acts as an agent. Give one of the two."""

    command: Texts | None = None
    """A program that reads its prompt on stdin."""
    acp: Texts | None = None
    """A program that speaks the Agent Client Protocol."""


class Endpoint(Written):
    """A model API. Only the user's own file may name one."""

    base_url: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key."""
    api_key: SecretStr | None = None
    window: PositiveInt | None = None
    """The context size of its models, in tokens."""


class Settings(Written):
    model: str | None = None
    """provider/model for the built-in agent, or a CLI's own name for a model."""
    review_model: str | None = None
    backend: str | None = None
    """builtin, claude, codex, pi, opencode, gemini, or a name under [backends]."""
    review_backend: str | None = None
    checks: Texts = []
    """Shell commands, run in order at a worktree's root."""
    setup: Texts = []
    """Shell commands that make a worktree ready."""
    teardown: Texts = []
    """Shell commands that undo `setup`."""
    setup_inputs: Texts | None = None
    """Patterns of the files whose change makes `setup` run again. Default: lock files and manifests."""
    keep: Texts = []
    """Patterns of ignored files that stay when a worktree is used again, such as build caches."""
    pool_size: NonNegativeInt = 8
    """How many idle worktrees are kept for later."""
    jobs: PositiveInt = 4
    """Agents at once."""
    check_jobs: PositiveInt | None = None
    """Checks at once. Default: `jobs`."""
    max_rework: NonNegativeInt = 2
    """Further attempts after the first."""
    timeout: PositiveFloat = 1800
    """Seconds for one attempt of one agent."""
    check_timeout: PositiveFloat = 1800
    """Seconds for one check or setup command."""
    check_retries: NonNegativeInt = 0
    max_turns: PositiveInt = 100
    """Model turns for one attempt of one agent."""
    max_tokens: PositiveInt | None = None
    """Tokens for the whole run."""
    max_cost: PositiveFloat | None = None
    """US dollars for the whole run."""
    max_depth: NonNegativeInt = 1
    """How many levels of agents an agent may start below itself."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    writable: Texts = []
    """Further folders that a sandboxed command may write."""
    network: bool = True
    """Whether sandboxed shells and checks can reach the network."""
    branch_prefix: str = "harness/"
    env: dict[str, str] = {}
    """Variables for setup, checks and agents. {slot} and {port} expand."""
    shared: dict[str, SharedRule] = {}
    """Rules for paths that many tasks change, by gitignore pattern."""
    backends: dict[str, BackendSettings] = {}
    providers: dict[str, Endpoint] = {}

    @property
    def locked(self) -> list[str]:
        return [pattern for pattern, rule in self.shared.items() if rule == "lock"]

    def rule_for(self, path: str) -> SharedRule | None:
        """As in a gitignore file, the last pattern that matches wins."""
        return next(
            (rule for pattern, rule in reversed(self.shared.items()) if matches([pattern], path)), None
        )
