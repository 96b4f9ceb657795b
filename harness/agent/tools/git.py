"""The `git` tool: reading the worktree's history, without running a program or leaving the worktree.

A command or an option that is not listed here, even an abbreviation, is refused.
"""

import os
import re
import shlex
import tempfile
from dataclasses import dataclass

from harness.agent.tools.base import GIT_SECONDS, Action, ToolContext
from harness.core.errors import HarnessError
from harness.core.results import AgentRole
from harness.core.text import decode
from harness.core.threads import in_thread
from harness.repo.git import Git

SETTINGS = {"format.pretty": "medium", "log.diffMerges": "separate", "status.submoduleSummary": "false"}
MAX_OUTPUT = 4 * 2**20
ANCESTOR = re.compile(r"(HEAD|@|[0-9a-f]{4,64}|)(?:[~^]\d*)*(?:\^!)?")


@dataclass(frozen=True)
class Grammar:
    """The options that one git command may be given."""

    forced: str
    """Options that disable the programs which the user's config or the worktree's attributes would run."""
    switches: str
    valued: str = ""
    """Options that may have their value in the next word."""


_NO_PROGRAMS = "--no-ext-diff --no-textconv --no-color --ignore-submodules=dirty --submodule=short"
_DIFF = (
    r"-[pusRwbW]|-[UMC]\d*%?|--(patch|no-patch|raw|stat(=[\d,]+)?|numstat|shortstat|summary|name-only|name-status"
    r"|unified=\d+|function-context|word-diff(=plain)?|diff-filter=\w+|find-renames|no-renames|check|no-color"
    r"|ignore-all-space|ignore-space-change|ignore-blank-lines|patience|histogram|minimal|no-ext-diff)"
)
_LOG = Grammar(
    f"{_NO_PROGRAMS} --no-show-signature --no-notes",
    rf"{_DIFF}|-\d+|-[iE]|--(oneline|graph|reverse|follow|first-parent|merges|no-merges|abbrev-commit|decorate"
    r"|no-decorate|topo-order|date=[\w-]+|(format|pretty)=(oneline|short|medium|full|fuller|reference|raw)"
    # Only plain placeholders, since %G runs gpg. A name that is not built in could stand for any format.
    r"|(format|pretty)=(t?format:|(?=.*%)|$)([^%]|%[HhTtPpsbBfnd%]|%[ac][nedDrtiIs]|%x[0-9a-f]{2})*)",
    "-n -S -G -L --max-count --skip --grep --author --since --until --after --before",
)
COMMANDS = {
    "log": _LOG,
    "show": _LOG,
    "diff": Grammar(_NO_PROGRAMS, rf"{_DIFF}|--(cached|staged|merge-base)", "-S -G"),
    "blame": Grammar(
        "--no-textconv --no-ignore-revs-file",
        r"-[wselnfMC]|--(porcelain|line-porcelain|show-email|date=[\w-]+)",
        "-L",
    ),
    "status": Grammar(
        "--ignore-submodules=dirty",
        r"-[sb]+|-u(no|normal|all)?|--(short|branch|porcelain(=v[12])?|ignored|untracked-files(=\w+)?)",
    ),
    "ls-files": Grammar("", r"-[cdmosu]+|--(cached|deleted|modified|others|stage|unmerged|exclude-standard)"),
}


def split_arguments(command: str, words: list[str]) -> tuple[list[str], list[str]]:
    """Split a command's words into the options to run with, each as one word, and the operands."""
    if not (grammar := COMMANDS.get(command)):
        raise HarnessError(
            f"git {command} is not available.", f"This tool only reads: {', '.join(COMMANDS)}."
        )
    options, operands, rest = grammar.forced.split(), [], iter(words)
    prefixes = {name: f"{name}=" if name[1] == "-" else name for name in grammar.valued.split()}
    for word in rest:
        if word in prefixes:
            # Alone, a short option would take whichever word comes next in the command that we build.
            if not (value := next(rest, "")):
                raise HarnessError(f"{word} needs a value.")
            options.append(prefixes[word] + value)
        elif word.startswith(tuple(prefixes.values())) or re.fullmatch(grammar.switches, word):
            options.append(word)
        elif word.startswith("-"):
            raise HarnessError(
                f"git {command} {word} is not available.",
                "Only common options that read are, each as a word of its own and spelled in full.",
            )
        else:
            operands.append(word)
    return options, operands


class GitTool(Action):
    """Run git log, show, diff, blame, status or ls-files."""

    args: str | list[str]
    """The words after `git`, such as: log --oneline -5 -- src/app.py"""

    async def run(self, context: ToolContext) -> str:
        return await in_thread(self._run, context) or "[No output]"

    def _run(self, context: ToolContext) -> str:
        command, *words = self._words()
        split = words.index("--") if "--" in words else len(words)
        options, operands = split_arguments(command, words[:split])
        revisions: list[str] = []
        paths = words[split + 1 :]
        for word in operands:
            is_path = (
                os.path.lexists(context.inside(word)) or "*" in word or command in ("status", "ls-files")
            )
            if is_path and "--" not in words:
                paths.append(word)
            else:
                revisions.append(word)
        paths = [context.name(context.inside(path)) for path in paths]
        # Blame reads a second word after `--` as a revision.
        if command == "blame" and len(paths) != 1:
            raise HarnessError("git blame takes one file.", "Give it after --.")
        if context.envelope.role is AgentRole.REVIEWER:
            for revision in revisions:
                _require_ancestor(context.git, revision)
        return _output(context, command, [*options, *revisions, "--", *paths])

    def _words(self) -> list[str]:
        try:
            words = shlex.split(self.args) if isinstance(self.args, str) else self.args
        except ValueError as error:
            raise HarnessError(f"The arguments cannot be split into words: {error}.") from error
        for prefix in ("git", "--no-pager"):
            if words[:1] == [prefix]:
                words = words[1:]
        return words or [""]


def _output(context: ToolContext, command: str, args: list[str]) -> str:
    """Run the command. Patches go through a file, so that a long history is never in memory."""
    with tempfile.NamedTemporaryFile() as file:
        redirect = [f"--output={file.name}"] if command in ("log", "show", "diff") else []
        done = context.git.run(
            command, *redirect, *args, env=_safe_environment(context.git), ok=(0, 1, 2), timeout=GIT_SECONDS
        )
        text = decode(done.stdout + file.read(MAX_OUTPUT)) + done.stderr
        return text + ("\n[The rest is too long to keep. Ask for less.]" if file.read(1) else "")


def _require_ancestor(git: Git, revision: str) -> None:
    """Refuse a revision outside the history of HEAD.

    Other refs hold the writer's commit messages, which a reviewer must not be swayed by.
    """
    if not all(_in_history(git, end) for end in re.split(r"\.{2,3}", revision.removeprefix("^"))):
        raise HarnessError(
            f"{revision} is not in the history of HEAD, which is all that a reviewer can read.",
            "Name a commit as HEAD, HEAD~1 or by its id, and put paths after --.",
        )


def _in_history(git: Git, name: str) -> bool:
    name_of_commit, colon, _ = name.partition(":")
    if not (match := ANCESTOR.fullmatch(name_of_commit)):
        return False
    # Git also reads `:/text`, and a path that ends in -g and an id, as commits.
    if colon and git.run("cat-file", "-t", name, ok=(0, 128)).stdout.strip() not in (b"blob", b"tree"):
        raise HarnessError(f"There is no file or folder {name}.")
    start = match[1] or "HEAD"
    commit = git.maybe("rev-parse", "-q", "--verify", f"{start}^{{commit}}")
    # An id may be a tag's, or a branch may be named like one.
    if not commit or not (start in ("HEAD", "@") or commit.startswith(start)):
        return False
    return git.maybe("merge-base", "--is-ancestor", commit, "HEAD") is not None


def _safe_environment(git: Git) -> dict[str, str]:
    """Return environment variables that disable replace refs and filters, which may run worktree scripts."""
    filters = git.maybe("config", "-z", "--name-only", "--get-regexp", r"^filter\.") or ""
    settings = SETTINGS | dict.fromkeys(filters.split("\0")[:-1], "")
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
