"""Reads a shell script into the commands that it would run, and into the scripts that those start."""

import fnmatch
import posixpath
import re
import shlex
from contextlib import suppress
from dataclasses import replace

from harness.detect import package_scripts, runners, saved_failures, tools
from harness.detect.calls import Call, Scope, unquoted
from harness.detect.folder import Folder
from harness.detect.jobs import (
    DEPLOYS,
    IN_BACKGROUND,
    MAX_DEPTH,
    MAY_FAIL,
    NEEDS_SECRET,
    ROOT,
    SECRET,
    UNKNOWN,
)
from harness.detect.python_packages import django_settings
from harness.detect.runners import Part, option_values
from harness.detect.tools import CHECKS, Kind, resolved
from harness.process.shell_syntax import Block, Chain, Unreadable, parse

NOT_KNOWN = "it is not a known test, build or lint command"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"""'[^']*'|"\$@"|\$[@*]|"\$\{@[^{}]*\}"|\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}""")
_LAUNCHERS = {
    "python": r"(uv|poetry|pdm|pipenv|pipx|hatch|rye) run|uv tool run|uvx|coverage run",
    "node": r"npx|bunx|pnpx|(npm|pnpm|yarn) (exec|dlx)|bun x|c8|nyc|dotenv",
    "": r"env|cross-env|shx|time|exec|xargs|nice|xvfb-run|timeout \S+",
}
_TAKE_A_VALUE = {
    "--with",
    "--group",
    "--extra",
    "--only-group",
    "--python",
    "--from",
    "--package",
    "--source",
}
_TAKE_A_VALUE |= {"--directory", "--project", "--omit", "--rcfile", "--env-file", "--reporter", "-e", "-n"}
_SHIPS = re.compile(r"""git\W+push|npm\W+publish|twine\W+upload|docker\W+push|gh\W+release|s3\W+(sync|cp)""")
_NEVER_GUESSED = {
    *package_scripts.MANAGERS,
    *runners.FILES,
    "tox",
    "nox",
    "poe",
    "task",
    "eval",
    "sh",
    "bash",
}
"""Programs that could run anything, if what they start cannot be read."""
_OWN_CHECK = re.compile(r"(?:.*/)?(?:run[-_]?)?(tests?|lint|build|typecheck)(?:\.\w+)?")
MAX_CALLS = 20_000


class Reader:
    """Reads the scripts of one repository."""

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._count = 0

    def read(self, script: str, scope: Scope) -> list[Call]:
        """List a script's commands. Its `cd` and `export` change `scope`."""
        self._count = self._count + 1 if scope.stack else 0
        if len(scope.stack) > MAX_DEPTH or self._count > MAX_CALLS:
            return [Call([script], scope.folder, left_out="it starts too many scripts to follow")]
        try:
            return self._block(script, parse(script), scope)
        except (Unreadable, RecursionError):
            return [Call([script], scope.folder, left_out="its shell syntax could not be read")]

    def _block(self, script: str, block: Block, scope: Scope) -> list[Call]:
        return [call for chain in block.chains for call in self._chain(script, chain, scope)]

    def _chain(self, script: str, chain: Chain, scope: Scope) -> list[Call]:
        commands = [command for pipeline in chain.pipelines for command in pipeline.commands]
        plain = len(commands) == len(chain.pipelines) and not any(one.negated for one in chain.pipelines)
        # What follows such a question depends on its answer.
        plain &= "||" not in chain.operators and not (
            chain.operators and commands[0].words[0] in ("[", "[[", "test")
        )
        inner = scope if plain and not chain.background else scope.copy()
        calls = []
        for command in commands:
            for block in command.blocks:
                for values in self._rounds(script[command.start : command.end], inner):
                    own = replace(inner.copy(), variables=inner.variables | values)
                    calls += self._block(script, block, own)
                plain &= block.role == "subshell"
            if command.words[0] != "[[" and all(block.role == "substitution" for block in command.blocks):
                calls += self._simple(command.words, inner)
        if (plain and not chain.background) or not calls:
            return calls
        text = _substituted(script[chain.start : chain.end], scope)
        call = Call([text], scope.folder, dict(scope.env), parts=calls, divisible=False)
        if chain.background:
            call.left_out = IN_BACKGROUND
        elif saved_failures.holds_one(chain):
            call.saves_failure = True
            if tried := saved_failures.tried(chain):
                call.alone = self._block(script, tried, scope.copy())
        elif chain.operators[-1:] == ["||"] and commands[-1].words[0] in ("true", ":", "echo"):
            call.left_out = MAY_FAIL
        elif not chain.operators and commands[-1].words[0] == "tee" and len(commands) == 2:
            return calls
        return [call]

    def _rounds(self, command: str, scope: Scope) -> list[dict[str, str]]:
        """List the variable's values in a `for` loop over the project's shell scripts. Else one round."""
        if not (loop := re.match(r"for (\w+) in ([\w./* -]+\.(?:ba)?sh)\s*[;\n]", command)):
            return [{}]
        files = sorted(self._root.inner(scope.folder).files)
        found = (name for glob in loop[2].split() for name in fnmatch.filter(files, posixpath.normpath(glob)))
        return [{loop[1]: f"./{name}"} for name in found] or [{}]

    def _simple(self, given: list[str], scope: Scope) -> list[Call]:
        text = _substituted(" ".join(given), scope)
        chains = parse(text).chains
        words = chains[0].pipelines[0].commands[0].words if chains else []
        exported, own = words[:1] == ["export"], {}
        words = words[1:] if exported else words
        while words and (found := _ASSIGNMENT.fullmatch(words[0])):
            own[found[1]], words = unquoted(found[2]), words[1:]
        if exported or not words:
            (scope.env if exported else scope.variables).update(own)
            return []
        if words[0] in ("cd", "pushd", "popd"):
            goes_back = words[0] == "popd" or words[1:] == ["-"]
            place = scope.earlier_folder if goes_back else resolved(scope.folder, unquoted([*words, "~"][1]))
            scope.earlier_folder, scope.folder = scope.folder, place
            return []
        if words[0] == "echo" and "GITHUB_ENV" in text:
            if found := _ASSIGNMENT.fullmatch(unquoted(words[1])):
                scope.for_later_steps[found[1]] = found[2]
            return []
        calls = self._command(words, replace(scope, env=scope.env | own))
        if words[0] in ("source", ".") and calls:
            scope.env.update(calls[-1].exports)
        return calls

    def _command(self, words: list[str], scope: Scope) -> list[Call]:
        words = [re.sub(r"^\S*(venv|env|node_modules)/\.?bin/", "", words[0]), *words[1:]]
        call = Call(words, scope.folder, scope.env)
        args = call.args
        if (launched := self._launched(call, scope)) is not None:
            return launched
        is_python = bool(re.fullmatch(r"(\S*/)?python[\d.]*", args[0]))
        if is_python:
            args = args[1:]
            while args and args[0].startswith("-") and args[0] not in ("-c", "--version", "-V"):
                args = args[2:] if args[0] in ("-W", "-X") else args[1:]
            if args[:1] in (["tox"], ["nox"], ["coverage"], ["pip"], ["pre_commit"]):
                return self._command(words[-len(args) :], scope)
            args = args if args and not args[0].startswith("-") else call.args
        if not _is_balanced(" ".join(words)):
            call.left_out = "its shell syntax could not be read"
        elif SECRET in " ".join(words):
            call.left_out = NEEDS_SECRET
        elif tools.is_outside(scope.folder, ".") or scope.folder.startswith("/"):
            call.left_out = "it runs outside the worktree"
        elif self._follow(call, scope):
            return [call]
        else:
            self._judge(call, args, scope, is_python=is_python)
        return [call]

    def _judge(self, call: Call, args: list[str], scope: Scope, *, is_python: bool) -> None:
        kind, call.runtime = tools.classify(args)
        # CI refuses what such a linter cannot fix. What a check rewrites never lands.
        fixes = scope.in_ci and kind == "lint"
        call.left_out = tools.refusal([one for one in args if not (fixes and one == "--fix")], scope.folder)
        if re.search(r"\b(compose|docker)\b.* (up|run -d)\b|(systemctl|service)\b.*start", " ".join(args)):
            kind = "service"
        if args[0] == "find" and (started := re.search(r" -exec(?:dir)? (.+)", " ".join(args))):
            call.left_out = call.left_out or (
                "" if tools.classify(started[1].split() or ["true"])[0] == "other" else NOT_KNOWN
            )
        if "collectstatic" in args and "storages.backends" in django_settings(self._root):
            call.left_out = DEPLOYS
        if kind is None:
            interpreted = args[0] in ("node", "tsx", "ts-node", "bun")
            paths = (resolved(scope.folder, word) for word in (args[1:] if interpreted else args[:1]))
            own = next((path for path in paths if path in self._root.files), "")
            named = tools.kind_of_name(found[1]) if (found := _OWN_CHECK.fullmatch(own)) else None
            kind, call.guessed = named or scope.purpose, not named
            if not own and (args[0] in _NEVER_GUESSED or "$" in args[0]):
                kind = None
            call.runtime = "python" if is_python or own.endswith(".py") else scope.runtime
            if _SHIPS.search(self._root.text(own) + " ".join(args)):
                call.left_out = call.left_out or DEPLOYS
        call.kind = kind or "other"
        if kind is None:
            call.left_out = call.left_out or NOT_KNOWN

    def _launched(self, call: Call, scope: Scope) -> list[Call] | None:
        """Read a command such as `uv run --group a pytest` as an install and the command that it starts."""
        text = " ".join(call.args)
        for runtime, pattern in _LAUNCHERS.items():
            if not (found := re.match(rf"({pattern}) ", text)):
                continue
            rest, options = call.words[len(found[0].split()) :], []
            while rest and rest[0].startswith("-") and rest[0] != "-m":
                length = 2 if rest[0] in _TAKE_A_VALUE else 1
                options.append("=".join(rest[:length]))
                rest = rest[length:]
            inner = replace(scope.copy(), runtime=runtime or scope.runtime)
            if runtime and scope.titled in ("lint", "types"):  # A package's program, and likely a linter.
                inner.purpose = inner.purpose or scope.titled
            for option, _, value in (one.partition("=") for one in options):
                if option in ("--directory", "--project"):
                    inner.folder = resolved(scope.folder, unquoted(value))
            if (
                found[0] == "coverage run "
                or (rest and runtime == "python" and rest[0].endswith(".py"))
                or rest[:1] == ["-m"]
            ):
                rest = ["python", *rest]
            elif (
                found[0] == "pdm run "
                and rest
                and rest[0] in runners.python_tasks(self._root.inner(scope.folder))
            ):
                rest = ["poe", *rest]
            elif (
                runtime == "python"
                and rest
                and (pinned := re.fullmatch(r"([\w-]+)(?:@|==)([\d.]+|latest)", rest[0]))
            ):
                options.append(f"--with={pinned[1]}=={pinned[2]}".removesuffix("==latest"))
                rest = [pinned[1], *rest[1:]]
            needs = [Call(["uv", "sync", *options], inner.folder, kind="install")] if text[:2] == "uv" else []
            return needs + self._simple(rest, inner)
        return None

    def _follow(self, call: Call, scope: Scope) -> bool:
        """Fill in the parts of a command that runs a script of the project, and return whether it is one."""
        args, folder = call.args, self._root.inner(scope.folder)
        if tools.classify(args)[0] == "install" or args[1:] == ["--version"]:
            return False
        inner = replace(scope.copy(), variables={})
        if (parts := package_scripts.started(self._root, scope.folder, args)) is not None:
            call.runtime = inner.runtime = "node"
        elif (
            args[0] in package_scripts.MANAGERS
            and (launched := self._package_program(call, scope)) is not None
        ):
            call.parts, call.whole = launched, False
            return True
        elif (parts := self._runner(call, folder, inner)) is not None:
            parts = [part._replace(folder=resolved(inner.folder, part.folder)) for part in parts]
        else:
            return False
        for part in parts:
            key = f"{part.folder} {part.script}"
            if part.left_out or tools.OUTWARD.match(part.name):
                call.parts.append(
                    Call([part.name or part.script], part.folder, left_out=part.left_out or DEPLOYS)
                )
            elif key not in scope.stack:
                # A server that a test script starts is no test.
                inherited = None if re.match(rf"({tools.SERVES})\b", part.name) else inner.purpose
                purpose = tools.kind_of_name(part.name) or inherited
                own = replace(inner.copy(), folder=part.folder, purpose=purpose, stack=(*scope.stack, key))
                own.env.update(part.env)
                call.parts += _of_part(self.read(part.script, own), part, purpose, whole=call.whole)
                call.exports = own.env
        call.parts = call.parts or [Call(["true"], scope.folder)]
        if (
            call.args[0] in runners.FILES
            and inner.purpose
            and not any(leaf.kind in CHECKS for leaf in call.leaves())
        ):
            call.kind = inner.purpose
        elif parts and tools.kind_of_name(parts[-1].name) == "test":
            asks = any(leaf.words[0] in ("test", "[", "diff", "grep") for leaf in call.leaves())
            call.kind = "test" if asks and call.runtime == "node" else call.kind
        return True

    def _package_program(self, call: Call, scope: Scope) -> list[Call] | None:
        """Read `yarn eslint .`, which starts an installed program where no script has that name."""
        rest = call.words[2:] if call.words[1:2] == ["run"] else call.words[1:]
        if not rest:
            return [Call(["yarn", "install"], scope.folder, kind="install")]
        is_known = tools.classify(rest)[1] == "node" or tools.refusal(rest, ".") or rest[0] in ("turbo", "nx")
        if tools.classify(call.args)[0] or not is_known:
            return None
        return self._command(rest, replace(scope, runtime="node"))

    def _runner(self, call: Call, folder: Folder, inner: Scope) -> list[Part] | None:
        """List what make, tox, a shell script or the like would run, with folders from `inner.folder`."""
        program, *args = call.args
        posargs = shlex.join(args[args.index("--") + 1 :]) if "--" in args else ""
        if program in runners.FILES:
            return self._recipes(program, args, inner)
        if program in ("tox", "nox", "poe", "task"):
            call.whole, inner.runtime = False, "python"
            options = ("-e",) if program == "tox" else ("-e", "-s", "--session", "--sessions")
            names = option_values(args, *options) or [inner.env.get(one, "") for one in ("TOXENV", "TOX_ENV")]
            names = [name for given in names for name in given.split(",") if name and UNKNOWN not in name]
            if program == "tox":
                names = names or runners.tox_defaults(self._root, folder, args)
                return runners.tox(folder, names, posargs)
            if program == "poe" and not runners.python_tasks(folder):
                return self._outer_task(args[:1], inner.folder)
            known = runners.nox_sessions(folder) if program == "nox" else runners.python_tasks(folder)
            names = (
                (names or [one for one in known if tools.kind_of_name(one) and "docs" not in one])
                if program == "nox"
                else args[:1]
            )
            names = [name if name in known else re.sub(r"-(pypy)?\d.*|\(.*", "", name) for name in names]
            return [Part(name, known[name]) for name in names if name in known] or None
        if program in ("pre-commit", "pre_commit", "prek") and args[:1] == ["run"]:
            only = [word for word in args[1:2] if not word.startswith("-")]
            parts = runners.hooks(folder, only)
            call.words, call.whole = [program.replace("_", "-"), "run", *only, "--all-files"], False
            if parts is not None and folder.installed(call.words[0]):
                call.whole, call.kind, inner.purpose = True, "lint", "lint"
                call.env = call.env | {
                    "SKIP": ",".join(filter(None, [call.env.get("SKIP"), "no-commit-to-branch"]))
                }
                return [part for part in parts if not part.left_out and not part.script.startswith("pip ")]
            return parts
        is_shell = program in ("bash", "sh", "source", ".")
        if is_shell and (scripts := option_values(args, "-c", "-ec", "-lc")):
            return [Part("", scripts[0])]
        file = next((word for word in args if not word.startswith("-")), "") if is_shell else program
        path = resolved(inner.folder, file)
        text = self._root.text(path) if is_shell or "/" in file else ""
        if text and (is_shell or re.match(r"#!.*\b(ba|z)?sh\b", text) or path.endswith(".sh")):
            # A script may find the root from its own place.
            text = re.sub(
                r'"?\$\(dirname "?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?\)"?([\w./]*)"?',
                rf"{ROOT}/{posixpath.dirname(path)}\3",
                text,
            )
            return [Part(posixpath.basename(path), text)]
        return None

    def _outer_task(self, names: list[str], place: str) -> list[Part] | None:
        """Find a task of Poe in a folder above. It runs there, and `$PWD` names the caller's folder."""
        for outer in self._root.above(place, "pyproject.toml"):
            if tasks := runners.python_tasks(self._root.inner(outer)):
                caller, up = shlex.quote(posixpath.relpath(place, outer)), posixpath.relpath(outer, place)
                pieces = {
                    name: re.split(r"\$\{(?:POE_)?PWD\}|\$(?:POE_)?PWD\b", tasks[name]) for name in tasks
                }
                return [Part(name, caller.join(pieces[name]), up) for name in names if name in tasks] or None
        return None

    def _recipes(self, program: str, args: list[str], inner: Scope) -> list[Part] | None:
        places, files = option_values(args, "-C", "--directory"), option_values(args, "-f", "--file")
        inner.folder = resolved(inner.folder, places[0]) if places else inner.folder
        goals = [word for word in args if not re.match(r"-|\d+$|\$\(", word) and word not in places + files]
        folder = self._root.inner(inner.folder)
        targets = [goal for goal in goals if "=" not in goal]
        inner.purpose = inner.purpose or next(
            filter(None, map(tools.kind_of_name, targets or ["build"])), None
        )
        is_generated = not folder.files or (
            "CMakeLists.txt" in folder.files
            and not (files or folder.files.intersection(runners.FILES["make"]))
        )
        if is_generated and program == "make" and set(targets) <= {"all", "test", "check"}:
            return []  # CMake writes this Makefile.
        return runners.Recipes(folder, program, next(iter(files), None)).parts(goals, inner.env)


def _of_part(calls: list[Call], part: Part, purpose: Kind | None, *, whole: bool) -> list[Call]:
    """Settle what the commands of one script count as, now that all of them are known."""
    leaves, done = [leaf for call in calls for leaf in call.leaves()], False
    for leaf in leaves:
        # An unknown program that follows the script's real work may ship its result.
        if leaf.guessed and done and not (purpose == "test" and leaf.words[0].startswith("./")):
            leaf.left_out = leaf.left_out or NOT_KNOWN
        done = done or (leaf.kind == purpose and not leaf.guessed)
    has_check = any(leaf.kind in CHECKS and not leaf.left_out for leaf in leaves)
    for leaf in leaves:
        if (leaf.kind in CHECKS and not part.certain) or (
            leaf.kind == "install" and not (whole or has_check)
        ):
            leaf.kind = "other"
    return calls


def _substituted(text: str, scope: Scope) -> str:
    """Fill in the variables whose values are known and mean nothing to a shell."""
    known = {"GITHUB_WORKSPACE": ROOT, "CI_PROJECT_DIR": ROOT} | ({"CI": "true"} if scope.in_ci else {})
    known |= scope.env | scope.variables

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if not name:
            return found[0] if found[0][0] == "'" else ""
        given = known.get(name, found[3])
        if given is not None and (hidden := next((one for one in (SECRET, UNKNOWN) if one in given), None)):
            return hidden
        return given if given is not None and re.fullmatch(rf"[\w ./:,=+@%{ROOT}-]*", given) else found[0]

    return _VARIABLE.sub(value, text)


def _is_balanced(text: str) -> bool:
    with suppress(ValueError):
        return bool(shlex.split(text))
    return "$(" in text  # Quotes nest there, which shlex does not know.
