"""Chooses a repository's checks: those of its CI, and then its manifests' for what CI leaves unchecked."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from harness.detect import package_scripts, runners, tools
from harness.detect.calls import Call, Scope
from harness.detect.folder import Folder
from harness.detect.github import github_jobs
from harness.detect.gitlab import gitlab_jobs
from harness.detect.jobs import ROOT, Job, Step
from harness.detect.node import Node
from harness.detect.omissions import LeftOut, builds_on
from harness.detect.python import NO_TESTS, Python
from harness.detect.rendering import assignments, for_this_machine, from_folder, needs_ci, without_addresses
from harness.detect.script_reader import Reader
from harness.detect.toolchain import UNPINNED, Default, Toolchain, entering, is_within
from harness.detect.toolchains import find_toolchains
from harness.detect.tools import CHECKS, Kind, resolved

_RUNS = (*CHECKS, "generate")
_HOOK_FILES = re.compile(r"\.(husky|githooks)/[\w-]+|\.?lefthook[\w.]*")
Key = tuple[str, ...]


@dataclass
class Gates:
    """What a draft says about checking. Its commands start at the repository's root."""

    toolchains: list[Toolchain] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    doubtful: dict[str, str] = field(default_factory=dict)
    """Checks that are only suggested, each with the reason."""
    left_out: list[LeftOut] = field(default_factory=list)
    services: dict[str, list[str]] = field(default_factory=dict)
    """The services that CI starts, each with the variables by which its checks find them."""


def find_gates(root: Folder) -> Gates:
    """Read a repository's CI files and manifests. Nothing in them is run."""
    chooser = _Chooser(root)
    for job in (*github_jobs(root), *gitlab_jobs(root)):
        chooser.take(replace(job, in_ci=True))
    chooser.fill_in()
    return chooser.result()


class _Chooser:
    def __init__(self, root: Folder) -> None:
        self._root, self._reader = root, Reader(root)
        self._gates = Gates(find_toolchains(root))
        self._plain = Toolchain("", root, ".")
        self._chosen: list[Call] = []
        self._seen: set[Key] = set()
        self._sources: set[str] = set()

    def take(self, job: Job, doubt: str = "", *, pinned_only: bool = False) -> bool:
        """Add a job's new checks, or with `doubt` suggest them. Return whether it has any."""
        calls = list(self._with_comparisons(self._kept(job), job.source))
        services = job.services + [" ".join(call.args) for call in calls if call.kind == "service"]
        # Another cell of a matrix that differs only in its options is the same check.
        loose = job.source in self._sources
        compare = job.in_ci and not loose
        runnable = [
            call
            for call in calls
            if _runs(call)
            and self._is_new(
                call,
                loose,
                assignments(call, self._root, with_services=bool(services))[0] if compare else None,
            )
        ]
        if not any(call.compares or _is_check(call) for call in runnable):
            if not (loose or any(map(_is_check, calls))):  # The manifest's tests may need them as well.
                self._gates.services |= {one: [] for one in job.services if one not in self._gates.services}
            return any(map(_is_check, calls))
        for call in calls:
            for leaf in call.leaves():
                owner = self._owner(replace(leaf, runtime="python") if _installs_python(leaf) else leaf)
                if leaf.kind == "install" and not doubt:
                    owner.require(leaf)
        for call in (one for later in runnable for one in later.compares):
            if not any(call is one for one in runnable):  # Another job has it too, and it runs again here.
                call.env = assignments(call, self._root, with_services=bool(services))[0]
                call.words = without_addresses(call)[0] if services else call.words
        for call in runnable:
            env, dropped = assignments(call, self._root, with_services=bool(services))
            call.env = env
            if services:
                call.words, named = without_addresses(call)
                dropped += named
            unpinned = pinned_only and not all(self._owner(one).is_pinned(one) for one in _working(call))
            if missing := self._missing(call):
                self._gates.doubtful[self._text(call)] = f"{missing} is not installed"
            elif doubt or unpinned:
                self._gates.doubtful[self._text(call)] = doubt or UNPINNED
            elif self._is_new(call, loose, env if compare else None):
                self._choose(call)
                for service in services:
                    self._gates.services[service] = sorted({*self._gates.services.get(service, ()), *dropped})
        if not any(call in self._chosen for call in runnable):
            return bool(doubt) or pinned_only
        self._sources.add(job.source)
        for call in calls:
            self._prepare(call, job.source)
        return True

    def _with_comparisons(self, calls: Iterator[Call], source: str) -> Iterator[Call]:
        """Give each `git diff --exit-code` the commands before it. Alone it could never fail.

        What a check writes is undone before the next one, so they have to be one check.
        """
        earlier: list[Call] = []
        for call in calls:
            if _runs(call) and _only_compares(call):
                writers = [one for one in earlier if not self._missing(one)]
                call.compares = list(dropwhile(lambda one: _kinds(one) == {"test"}, writers)) or writers
                earlier = []
                if not call.compares:
                    reason = "no step that is kept changes files before it"
                    self._gates.left_out.append(LeftOut(source, " ".join(call.words), reason))
                    continue
            elif _runs(call):
                earlier.append(call)
            yield call

    def _kept(self, job: Job) -> Iterator[Call]:
        """Yield a job's usable commands, without those that build on one that is left out."""
        earlier = len(self._gates.left_out)
        for call in (one for given in self._calls(job) for one in self._usable(given, job.source)):
            lacking = [one.what for one in self._gates.left_out[earlier:] if builds_on(call, one)]
            if lacking:
                reason = f"it needs `{' '.join(lacking[0].split()[:2])}`, which is left out"
                self._gates.left_out.append(LeftOut(job.source, " ".join(call.words), reason))
            else:
                yield call

    def _calls(self, job: Job) -> Iterator[Call]:
        scope = Scope(in_ci=job.in_ci)
        carried: dict[str, str] = {}
        for step in job.steps:
            if step.left_out:
                yield Call([step.script], ".", left_out=step.left_out)
                continue
            if job.one_shell:
                scope.env = step.env | scope.env
            else:
                scope = Scope(resolved(".", step.folder), carried | step.env, in_ci=job.in_ci)
            scope.titled = tools.kind_of_name(step.title.lower())
            yield from self._reader.read(step.script, scope)
            carried |= scope.for_later_steps

    def _usable(self, call: Call, source: str) -> Iterator[Call]:
        """Yield a command if all that it starts may run here, and else those of its parts that may."""
        if call.saves_failure and not call.left_out and _runs(call):
            yield from (usable for one in call.alone for usable in self._usable(one, source))
            if call.alone:
                return
            call = replace(call, left_out="it leaves it to a later command to report its failure")
        if not call.left_out and _runs(call):
            call = for_this_machine(call, self._root)
        reason = call.left_out or (needs_ci(call, self._root) if _runs(call) else "")
        if not call.left_out and call.parts and (reason or not self._runs_whole(call)):
            if call.divisible:
                for part in call.parts:
                    yield from self._usable(part, source)
                return
            reason = reason or _objection(call) or ("it also installs packages" if _runs(call) else "")
        if not reason and not _runs(call) and _asserts(call):
            reason = "it is a test written in shell, which may need what other steps made"
        if reason:
            self._gates.left_out.append(LeftOut(source, " ".join(call.words), reason))
            if call.kind == "service":
                yield Call(call.words, call.folder, kind="service")
        else:
            yield call

    def _runs_whole(self, call: Call) -> bool:
        """Return whether a script can be started as the project starts it. Python runs in our virtualenv."""
        if not call.whole or not _runs(call) or _objection(call):
            return False
        if call.words[0] == "just" and not self._root.installed("just"):
            return False
        if not call.divisible or call.words[0] in ("pre-commit", "prek"):
            installs = (leaf for leaf in call.leaves() if leaf.kind == "install")
            return all(leaf.words[:2] == ["uv", "sync"] and self._root.installed("uv") for leaf in installs)
        return not any(leaf.kind == "install" or leaf.runtime == "python" for leaf in call.leaves())

    def _owner(self, call: Call) -> Toolchain:
        """Return the project that a command belongs to. One that only CI names is added."""
        runtime = "python" if any(leaf.runtime == "python" for leaf in call.leaves()) else call.runtime
        program = runtime or posixpath.basename(call.args[0])
        fitting = [one for one in self._gates.toolchains if program in one.programs]
        if program == "node":
            place = package_scripts.workspace_of(self._root, call.folder)
            if place and not any(one.place == place for one in fitting):
                fitting.append(Node(self._root.inner(place), place))
                fitting[-1].defaults = []
                self._gates.toolchains.append(fitting[-1])
        around = [one for one in fitting if is_within(call.folder, one.place)]
        named = [
            one
            for one in fitting
            if any(is_within(resolved(call.folder, word), one.place) for word in call.args)
        ]
        if (
            found := sorted(around, key=lambda one: -len(one.place))
            or named
            or (fitting if runtime == "python" else [])
        ):
            return found[0]
        if runtime != "python" or call.kind == "install":
            return self._plain
        self._gates.toolchains.append(added := Python(self._root, "."))
        added.defaults = [one for one in added.defaults if not added.untested]
        return added

    def _missing(self, call: Call) -> str:
        owners = ((self._owner(one), one) for one in ([call] if call.divisible else []) + _working(call))
        needed = (owner.missing(one) for owner, one in owners if one is call or not one.runtime)
        return next(filter(None, needed), "")

    def _keys(self, call: Call, loose: bool) -> set[Key]:
        """Identify the work of a command. Builds of one folder with other options would undo each other."""
        found = set()
        for leaf in _working(call):
            args = [
                word
                for word in leaf.args
                if not re.fullmatch(r"python[\d.]*|-m|-q|-v+|--dry-run|--no-?input", word)
            ]
            if loose and leaf.args[0] in ("cmake", "ctest"):
                args = [leaf.args[0], *(word for word in args if word == "--build")]
            plain = loose or leaf.args[0] in ("cmake", "ctest", "go") or "makemigrations" in args
            found.add(
                (
                    leaf.folder,
                    *(word for word in args if not (plain and word.startswith("-") and word != "--build")),
                )
            )
        # A shell script's arguments choose its work, and they do not show in its commands.
        given = [word for word in call.args[1:] if not (loose and word.startswith("-"))]
        is_shell = call.args[0] in ("sh", "bash")
        if found and call.parts and call.divisible and (is_shell or "/" in call.args[0]) and given[is_shell:]:
            found.add((call.folder, *given))
        return found | {("git", "diff", *key) for one in call.compares for key in self._keys(one, loose)}

    def _is_new(self, call: Call, loose: bool, env: dict[str, str] | None) -> bool:
        """Return whether no check does this work yet. With `env`, tests under other variables are new."""
        keys = self._keys(call, loose)
        return not (_under(env, keys) if env is not None and "test" in _kinds(call) else keys) <= self._seen

    def _choose(self, call: Call) -> None:
        keys = self._keys(call, False)
        without_coverage = {tuple(word for word in key if not word.startswith("--cov")) for key in keys}
        self._seen |= keys | without_coverage | self._keys(call, True)
        self._seen |= _under(call.env, keys | without_coverage)
        # A linter that this command runs anyway, or the same tests without their coverage.
        self._chosen = [
            one
            for one in self._chosen
            if (_kinds(one) - {"lint", "types"} or not self._keys(one, False) <= keys)
            and not (one.env == call.env and self._keys(one, False) <= without_coverage - keys)
        ]
        self._chosen.append(call)
        for leaf in _working(call):
            self._owner(leaf).require(leaf)

    def _prepare(self, call: Call, source: str) -> None:
        """Add to `setup` the files that a job makes for its checks, if git ignores them."""
        args, folder = call.args, self._root.inner(call.folder)
        names = [word for word in args[1:] if not word.startswith("-") and word != "make_directory"]
        built = re.search(r"^cmake .*?-B ?(\S+)", " ".join(args)) if call in self._chosen else None
        if built or (call.kind == "files" and args[0] in ("mkdir", "cmake")):
            for path in (resolved(call.folder, name) for name in ([built[1]] if built else names)):
                if re.fullmatch(r"\w[\w./-]*", path) and not self._root.inner(path).files:
                    self._gates.setup += self._root.ignore_commands(path) or (
                        [] if built else [f"mkdir -p {path}"]
                    )
                    self._gates.keep += [f"/{path}/"] if built else []
        elif call.kind == "files" and names:
            target = from_folder(names[-1], call.folder)
            is_ready = all(resolved(call.folder, name) in self._root.files for name in names[:-1])
            if not (
                is_ready and self._root.inner(posixpath.dirname(resolved(call.folder, target)) or ".").files
            ):
                self._gates.left_out.append(
                    LeftOut(source, " ".join(args), "its files are not in the repository")
                )
            elif "$" in "".join(args) or not folder.ignores(folder.path / target):
                self._gates.left_out.append(
                    LeftOut(source, " ".join(args), "git does not ignore what it makes")
                )
            else:
                command = from_folder(" ".join(call.words), call.folder)
                self._gates.setup.append(
                    entering(call.folder, f"{{ [ -e {shlex.quote(target)} ] || {command}; }}")
                )

    def fill_in(self) -> None:
        """Add each project's own checks of the kinds that CI does not run for it."""
        by_ci = [self._owner(leaf) for call in self._chosen for leaf in _working(call)]
        for project in list(self._gates.toolchains):
            for default in project.defaults:
                self._fill(project, default, has_ci=any(one is project for one in by_ci))
        if any("test" in _kinds(call) for call in self._chosen):
            return
        targets = [
            command for name, command in runners.named_tasks(self._root) if tools.kind_of_name(name) == "test"
        ]
        self._fill(
            self._plain, Default("test", sorted(targets, key=lambda one: "test" not in one)), has_ci=False
        )
        if not (self._chosen or self._gates.toolchains) and any(
            name.endswith(".py") for name in self._root.files
        ):
            self._gates.toolchains.append(Python(self._root, "."))
            self.fill_in()

    def _fill(self, project: Toolchain, default: Default, *, has_ci: bool) -> None:
        place = resolved(project.place, default.folder)
        is_lint = default.kind == "lint"
        near = (leaf for call in self._chosen for leaf in _working(call) if leaf.kind == default.kind)
        near = (leaf for leaf in near if is_within(leaf.folder, place) or self._reaches(leaf, place))
        # An unknown program may only prepare the tests.
        near = (leaf for leaf in near if leaf.runtime == "node" or not leaf.guessed)
        if not is_lint and any(self._owner(leaf) is project for leaf in near):
            return
        # A command that loads the application needs the variables that CI gives to its tests.
        tests = (call for call in self._chosen if "test" in _kinds(call) and self._owner(call) is project)
        given = next((call.env for call in tests), {}) if default.kind is None else {}
        variables = "".join(f"{name}={value} " for name, value in given.items())
        for script in default.scripts:
            self._sources.discard(script)
            doubt = "CI does not run it" if is_lint and has_ci and not self._is_hooked(script) else ""
            doubt += ", or only in a step that is left out" if doubt and self._gates.left_out else ""
            pinned_only = default.kind in ("lint", "types")
            found = self.take(Job(script, [Step(variables + script, place)]), doubt, pinned_only=pinned_only)
            if found and (default.kind != "test" or self._has_tests(place)):
                return

    def _reaches(self, call: Call, place: str) -> bool:
        """Return whether a command covers a folder below its own. `pytest apps/a` does not cover `apps/b`."""
        paths = (resolved(call.folder, word) for word in call.args[1:] if not word.startswith("-"))
        named = [path for path in paths if self._root.inner(path).files] or [call.folder]
        return is_within(place, call.folder) and any(
            is_within(place, path) or is_within(path, place) for path in named
        )

    def _is_hooked(self, script: str) -> bool:
        """Return whether a git hook of the project runs this command, or the script of that name."""
        hooks = "\n".join(map(self._root.text, filter(_HOOK_FILES.fullmatch, self._root.files)))
        return bool(re.search(rf"\b(run|yarn|pnpm|make) {re.escape(script.split()[-1])}(?![\w:-])", hooks))

    def _has_tests(self, place: str) -> bool:
        return any("test" in _kinds(call) and is_within(call.folder, place) for call in self._chosen)

    def _text(self, call: Call) -> str:
        command = from_folder(self._owner(call).command(call), call.folder)
        variables = " ".join(
            f"{name}={value}" for name, value in call.env.items() if f"{name}=" not in command
        )
        if variables:
            is_plain = call.divisible and not command.startswith("export ")
            command = f"{variables} {command}" if is_plain else f"export {variables} && {command}"
        if not call.divisible and call.folder != "." and "||" in command:
            command = f"{{ {command}; }}"
        texts = [*map(self._text, call.compares), entering(call.folder, command)]
        if not call.compares:
            return texts[0]
        return " && ".join(f"({text})" if re.search(r"[;&|\n]", text) else text for text in texts)

    def result(self) -> Gates:
        gates = self._gates
        joined = {id(one) for call in self._chosen for one in call.compares}
        gates.checks = list(dict.fromkeys(self._text(one) for one in self._chosen if id(one) not in joined))
        for project in gates.toolchains:
            tested = (leaf for call in self._chosen for leaf in _working(call) if leaf.kind == "test")
            own = (leaf for leaf in tested if self._owner(leaf) is project)
            # A Python project's remark is about the check that lets pytest find no test.
            if not any(NO_TESTS in one for one in gates.checks) if isinstance(project, Python) else any(own):
                project.untested = ""
        gates.doubtful = {text: why for text, why in gates.doubtful.items() if text not in gates.checks}
        # Jobs repeat each other's steps. Each is listed under the first job that has it.
        first: dict[LeftOut, LeftOut] = {}
        for one in gates.left_out:
            first.setdefault(one if one.what.startswith("the whole") else one._replace(source=""), one)
        gates.left_out = [one._replace(what=one.what.replace(ROOT, ".")) for one in first.values()]
        return gates


def _under(env: dict[str, str], keys: set[Key]) -> set[Key]:
    return {(*key, repr(sorted(env.items()))) for key in keys}


def _working(call: Call) -> list[Call]:
    """List the commands that do a check's work. That is the command itself if none of its parts is known."""
    return [leaf for leaf in call.leaves() if leaf.kind in _RUNS] or ([call] if call.kind in _RUNS else [])


def _kinds(call: Call) -> set[Kind]:
    return {call.kind, *(leaf.kind for leaf in _working(call))} - {"other"}


def _runs(call: Call) -> bool:
    return bool(_working(call))


def _is_check(call: Call) -> bool:
    return not _kinds(call).isdisjoint(CHECKS)


def _only_compares(call: Call) -> bool:
    """Return whether a command only asks git if the files differ from the commit, and reports that."""
    texts = (" ".join(leaf.args) for leaf in call.leaves())
    reports = r"git (diff|status|add)\b(?!.*(\.\.|HEAD[~^]|origin/))|(echo|printf|exit|false)\b"
    return all(re.match(reports, text) for text in texts)


def _asserts(call: Call) -> bool:
    """Return whether a command of plain shell tools is there to fail, as `! grep -r TODO src` is."""
    leaves = [leaf.args for leaf in call.leaves()]
    gives_up = not call.divisible and any(args[0] == "exit" and args[1:] != ["0"] for args in leaves)
    looks_for_file = leaves[-1][0] == "ls" and any(word[:1] != "-" for word in leaves[-1][1:])
    return gives_up or looks_for_file or leaves[-1][0] in ("grep", "diff", "test", "[")


def _objection(call: Call) -> str:
    return call.left_out or next(filter(None, map(_objection, call.parts)), "")


def _installs_python(call: Call) -> bool:
    return call.kind == "install" and call.args[0] in ("pip", "pip3", "pipx", "uv", "poetry", "pdm", "pipenv")
