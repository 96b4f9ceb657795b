"""Python projects: one virtualenv, made with the checkout's interpreter by uv, Poetry, PDM or pip."""

import json
import os
import posixpath
import re
import shlex
import shutil
from pathlib import PurePosixPath

from harness.detect import python_packages as packages
from harness.detect import runners, tools
from harness.detect.calls import Call
from harness.detect.folder import Folder
from harness.detect.python_packages import FOR_TESTS, NOT_FOR_TESTS, PYPROJECT, name_of
from harness.detect.toolchain import Default, Toolchain, is_within, own_linters

TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
MANAGERS = {"uv": "uv", "poetry": "Poetry", "pdm": "PDM"}
NO_TESTS = "|| [ $? = 5 ]"
# pip reads no lock file of uv or Poetry. This lists the packages that one holds in a single version.
CONSTRAINTS = (
    r"""awk -F'"' '/^\[\[package\]\]/ { getline; p = $2; getline; if (/^version/) { n[p]++; v[p] = $2 } }"""
    r""" END { for (p in n) if (n[p] == 1) print p "==" v[p] }'"""
)


class Python(Toolchain):
    """A Python project, or a uv workspace with its members."""

    def __init__(self, folder: Folder, place: str) -> None:
        self._manager = _manager(folder)
        super().__init__(f"Python ({MANAGERS.get(self._manager, 'pip')})", folder, place, ("python",))
        self._members = packages.members(folder)
        self._locked = packages.locked_versions(folder)
        self._all_groups = folder.table(PYPROJECT, "dependency-groups")
        self._extras = [name for name in FOR_TESTS if name in packages.extras(folder)]
        self._groups = [name for name in FOR_TESTS if name in self._all_groups]
        if not self._manager and len(self._groups) > 1:  # Then `dev` only adds tools that may not install.
            self._groups = [name for name in self._groups if name != "dev"]
        self._files = [] if self._manager else packages.requirements(folder)
        self._wanted: dict[str, str] = {}
        """Further packages by name, each as a requirement."""
        if self._manager:
            self.lock_files[f"{self._manager}.lock"] = f"{self._manager} lock"
        if self._manager == "poetry":
            self.env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # The sandbox lets it write nowhere else.
        if not folder.ignores(folder.path / "__pycache__" / "x.pyc"):
            self.env["PYTHONDONTWRITEBYTECODE"] = "1"
        if any(
            name.startswith("src/") and name.endswith(".py") for name in folder.files
        ) and not packages.is_package(folder):
            self.env["PYTHONPATH"] = "src"
        self._find_defaults()

    def _find_defaults(self) -> None:
        self.defaults += own_linters(self.folder)
        sites = [name for name in self.folder.holding("manage.py") if _is_product(name)]
        for site in (
            name for name in sites if "django" in self.folder.text(tools.resolved(name, "manage.py")).lower()
        ):
            self.defaults.append(Default(None, ["python manage.py makemigrations --check --dry-run"], site))
        tests = sorted(filter(TEST_FILE.fullmatch, self.folder.files))
        tested = [name for name in self._members if any(is_within(test, name) for test in tests)]
        own = [test for test in tests if not any(is_within(test, name) for name in tested)]
        if own or not tested:
            commands = [
                one for name, one in runners.named_tasks(self.folder) if re.fullmatch(r"tests?|py", name)
            ]
            self.defaults.append(Default("test", [*commands, self._test_command(own, sites, tested)]))
        self.defaults += [Default("test", ["python -m pytest -q"], name) for name in tested]

    def _test_command(self, tests: list[str], sites: list[str], tested: list[str]) -> str:
        folder = self.folder
        configured = [PYPROJECT, "setup.cfg", "setup.py", "tox.ini", *packages.requirements(folder)]
        named = any(PurePosixPath(name).name in ("conftest.py", "pytest.ini") for name in folder.files)
        if not (named or any(folder.matches(name, b"pytest") for name in configured)):
            if sites:
                test = "python manage.py test --noinput"
                return " && ".join([f"cd {shlex.quote(sites[0])}", *self._static_files(sites[0]), test])
            if command := _unittest(folder, tests):
                return command
        submodules = re.findall(r"^\s*path *= *(.+)", folder.text(".gitmodules"), re.M)
        command = shlex.join(
            ["python", "-m", "pytest", "-q", *(f"--ignore={one}" for one in submodules + tested)]
        )
        if tests:
            return command
        self.untested = "pytest exits 5 while there are no tests. Drop the `|| ...` once there are."
        return f"{command} {NO_TESTS}"

    def _static_files(self, site: str) -> list[str]:
        """Return the command without which Django renders no page, if its static files have a manifest."""
        settings = packages.django_settings(self.folder)
        folder = re.search(r"""^STATIC_ROOT *=.*["'](\w+)/?["']""", settings, re.M)
        if not folder or "ManifestStaticFilesStorage" not in settings:
            return []
        if not self.folder.inner(path := tools.resolved(site, folder[1])).files and path == shlex.quote(path):
            self.setup += self.folder.ignore_commands(path)
        return ["python manage.py collectstatic --noinput"]

    def require(self, call: Call) -> None:
        args = call.args
        if call.kind != "install":
            tool = _tool(args)
            names = (
                [tools.PACKAGES.get(tool, tool)] if tools.classify([tool, *args[1:]])[1] == "python" else []
            )
            plugins = {"--cov": "pytest-cov", "-n": "pytest-xdist"} if tool == "pytest" else {}
            names += [name for start, name in plugins.items() if any(one.startswith(start) for one in args)]
            for name in filter(None, names):
                self._wanted.setdefault(name, name)
            return
        words = iter(args[args.index("install") + 1 :] if "install" in args else args[2:])
        is_pip = ("install" in args and args[0] not in MANAGERS) or args[1:2] in (["pip"], ["tool"])
        for word in words:
            option, _, value = word.partition("=")
            if option in ("-r", "--requirement"):
                path = posixpath.relpath(tools.resolved(call.folder, value or next(words, ".")), self.place)
                self._files += [path] if path in self.folder.files and not self._manager else []
            elif option in ("--extra", "--extras", "-E", "--group", "--only-group", "-G", "--with"):
                self._select(value or next(words, ""), or_package=args[0] == "uv" and option == "--with")
            elif option == "--all-extras":
                self._extras += sorted(packages.extras(self.folder))
            elif option == "--all-groups":
                self._groups += self._all_groups
            elif option in (
                "-c",
                "-i",
                "-f",
                "-p",
                "--python",
                "--index-url",
                "--upgrade-strategy",
                "--no-binary",
            ):
                value = value or next(words, "")
            elif found := re.fullmatch(r"\.[\w./-]*\[(.*)\]", word):
                self._select(found[1], or_package=False)
            elif is_pip:
                self._add(word)

    def _select(self, names: str, *, or_package: bool) -> None:
        if or_package:
            self._add(names)
            return
        for name in re.split(r"[ ,]+", names):
            if NOT_FOR_TESTS.match(name):
                continue
            self._groups += [name] if name in self._all_groups else []
            self._extras += [name] if name in packages.extras(self.folder) else []

    def _add(self, requirement: str) -> None:
        plain = re.fullmatch(r"[A-Za-z][\w.-]*(\[[\w,-]+\])? *([<>=~!]=? *[\w.*]+,? *)*", requirement)
        if (
            plain
            and not NOT_FOR_TESTS.match(name := name_of(requirement))
            and self._wanted.get(name, name) == name
        ):
            self._wanted[name] = requirement

    def install(self) -> list[str]:
        """Install what the manifest names, and then the packages that only a check or CI names."""
        folders = [self.folder, *map(self.folder.inner, self._members if self._manager else ())]
        for name in self._wanted:
            having = [one for one in self._all_groups if name in packages.declared(self.folder, [one], [])]
            if having and not set(having).intersection(self._groups):
                self._groups.append(min(having, key=lambda one: len(self._all_groups[one])))
        groups, extras = list(dict.fromkeys(self._groups)), list(dict.fromkeys(self._extras))
        present = {
            name
            for one in folders
            for name in packages.declared(one, [*groups, "dev"] if self._manager else groups, extras)
        }
        present |= {name_of(line) for file in self._files for line in self.folder.text(file).split("\n")}
        if "pytest" in self._wanted and "pytest" not in present:  # Then no manifest lists its plugins either.
            for name in self.folder.virtualenv().pytest_plugins():
                self._add(name_of(name))
        further = [
            shlex.quote(
                f"{name}=={self._locked[name]}" if name == wanted and name in self._locked else wanted
            )
            for name, wanted in self._wanted.items()
            if name not in present
            or ("==" in wanted and wanted != f"{name}=={self._locked.get(name)}" and not self._manager)
        ]
        if not self._manager:
            return self._with_pip(groups, extras, further)
        python = _interpreter(self.folder)
        if self._manager == "uv":
            options = [f"--extra {name}" for name in extras] + [
                f"--group {name}" for name in groups if name != "dev"
            ]
            options += ["--all-packages"] if self._members else []
            version = self.folder.virtualenv().version
            options += (
                [f"--python {version}"] if version and ".python-version" not in self.folder.files else []
            )
            commands, pip = [" ".join(["uv sync", *options])], "uv pip install -q"
        else:
            if self._manager == "pdm":
                options = [f"-G {name}" for name in extras]
            else:
                known = self.folder.table(PYPROJECT, "tool", "poetry", "group")
                options = [f"--extras {name}" for name in extras]
                options += [f"--with {name}" for name in FOR_TESTS if known.get(name, {}).get("optional")]
            commands = [
                *self._new_virtualenv(f"{python} -m venv .venv"),
                " ".join([self._manager, "install", *options]),
            ]
            pip = ".venv/bin/pip install -q"
        return commands + ([" ".join([pip, *further])] if further else [])

    def _new_virtualenv(self, command: str) -> list[str]:
        return [command, *self.folder.ignore_commands(".venv")]

    def _with_pip(self, groups: list[str], extras: list[str], further: list[str]) -> list[str]:
        """Install with pip, which is also the fallback when the project's own manager is missing."""
        folder, python = self.folder, _interpreter(self.folder)
        by_uv = folder.virtualenv().by_uv and folder.installed("uv")
        pip = "uv pip install -q" if by_uv else ".venv/bin/pip install -q"
        commands = self._new_virtualenv(
            f"uv venv -q --python {python}" if by_uv else f"{python} -m venv .venv"
        )
        wanted = [f"-r {shlex.quote(name)}" for name in self._files]
        if packages.is_package(folder):
            wanted.append(f"-e {shlex.quote('.[' + ','.join(extras) + ']')}" if extras else "-e .")
        elif listing := _listing_dependencies(folder, extras):
            commands.append(f"{listing} | {pip} -r /dev/stdin")
        inner = [
            name
            for name in self._members
            if "dev" in folder.table(f"{name}/{PYPROJECT}", "dependency-groups")
        ]
        groups = groups + [f"{name}/{PYPROJECT}:dev" for name in inner]
        if groups and not by_uv:
            commands.append(f"{pip} 'pip>=25.1'")  # The first with --group.
        wanted += [f"--group {shlex.quote(name)}" for name in groups]
        wanted += [f"-e {shlex.quote(f'./{name}')}" for name in self._members]
        wanted += map(shlex.quote, packages.development_packages(folder))
        if wanted and (lock_file := min(folder.committed & packages.LOCK_FILES, default=None)):
            commands.append(f"{CONSTRAINTS} {lock_file} > .venv/locked.txt")
            wanted.insert(0, "-c .venv/locked.txt")
        if not (wanted or further or _listing_dependencies(folder, extras)):
            return []
        # Apart, since pre-commit may pin another version than the rest of the project does.
        return commands + [" ".join([pip, *dict.fromkeys(words)]) for words in (wanted, further) if words]

    def command(self, call: Call) -> str:
        venv = shlex.quote(posixpath.relpath(posixpath.join(self.place, ".venv"), call.folder))
        path = f"PATH=$PWD/{venv}/bin:$PATH"
        if call.parts and call.words[0] in ("pre-commit", "prek"):
            return f"{path} {' '.join(call.words)}"
        if call.parts:
            return f"export {path} && {' '.join(call.words)}"
        program, *rest = call.words
        if program.endswith(".py"):
            program, rest = "python", call.words
        program = re.sub(r"^(\S*/)?python[\d.]*$", "python", program)
        tool = _tool(call.args)
        # Under `fix = true` Ruff would fix the check's own copy, and pass. It refuses a repeated option.
        if tool == "ruff" and "check" in rest and "--no-fix" not in rest:
            rest = [word for one in rest for word in ([one, "--no-fix"] if one == "check" else [one])]
        elif tool == "flake8":  # The only linter that walks into a virtualenv.
            rest += _skipping_virtualenv(self.folder)
        elif tool == "manage.py" and re.search(
            r" (test|collectstatic)\b(?!.*--no-?input)", " ".join(call.args)
        ):
            rest.append("--noinput")
        if program == "python" and not self.install():
            return " ".join([_interpreter(self.folder), *rest])
        if self._manager and is_within(call.folder, self.place):
            return " ".join([self._manager, "run", program, *rest])
        # A test that starts the project's own program by name must not find the machine's copy.
        is_installed = program == "python" or not (call.guessed or "/" in program)
        return " ".join([path, f"{venv}/bin/{program}" if is_installed else program, *rest])

    def missing(self, call: Call) -> str:
        return ""

    def is_pinned(self, call: Call) -> bool:
        name = tools.PACKAGES.get(tool := _tool(call.args), tool)
        return not name or name in self._locked or "==" in self._wanted.get(name, "")


def _listing_dependencies(folder: Folder, extras: list[str]) -> str:
    """Return a command that prints what an application needs, since `pip install .` would try to build it."""
    optional = folder.table(PYPROJECT, "project", "optional-dependencies")
    lists = ['*p["dependencies"]'] if folder.table(PYPROJECT, "project").get("dependencies") else []
    lists += [f'*p["optional-dependencies"][{json.dumps(name)}]' for name in extras if name in optional]
    load = 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]'
    code = f'{load}; print({", ".join(lists)}, sep="\\n")'
    return f".venv/bin/python -c {shlex.quote(code)}" if lists else ""


def _tool(args: list[str]) -> str:
    """Return the name of the program, module or script that a command starts."""
    names = (posixpath.basename(word) for word in args if not word.startswith("-"))
    return next((name for name in names if not re.fullmatch(r"python[\d.]*", name)), "")


def _is_product(place: str) -> bool:
    return not re.search(r"example|demo|template|\{|(^|/)(tests?|docs?)(/|$)", place)


def _manager(folder: Folder) -> str:
    """Return the installed manager that the project uses, or nothing for pip."""
    tool = folder.table(PYPROJECT, "tool")
    locked = [name for name in MANAGERS if f"{name}.lock" in folder.files]
    configured: list[str] = [name for name in ("uv", "poetry") if name in tool]
    configured += ["pdm"] if folder.table(PYPROJECT, "tool", "pdm", "dev-dependencies") else []
    return next(filter(folder.installed, locked or configured), "")


def _interpreter(folder: Folder) -> str:
    """Return the command for the Python of the checkout's virtualenv, or else that of .python-version."""
    venv = folder.virtualenv()
    pinned = re.match(r"\d\.\d+", folder.text(".python-version"))
    if not venv.version:
        return f"python{pinned[0]}" if pinned and folder.installed(f"python{pinned[0]}") else "python3"
    name = f"python{venv.version}"
    # A shim of pyenv or asdf exists for every version, and fails for one that is not selected.
    if folder.installed(name) and "/shims/" not in str(shutil.which(name)):
        return name
    path = os.path.join(venv.home, name)
    return shlex.quote(path) if os.path.isabs(path) and os.access(path, os.X_OK) else "python3"


def _unittest(folder: Folder, tests: list[str]) -> str:
    """Return unittest's command if it finds every test. It silently skips what it cannot find."""
    classes = all(
        folder.matches(one, b"TestCase") and not folder.matches(one, b"^def test|pytest") for one in tests
    )
    folders = {PurePosixPath(name).parent for name in tests}
    if not (classes and len(folders) == 1 and all(PurePosixPath(name).match("test*") for name in tests)):
        return ""
    start = folders.pop()
    packaged = all(f"{one}/__init__.py" in folder.files for one in (start, *start.parents)[:-1])
    return "python -m unittest" + ("" if packaged else f" discover -s {shlex.quote(str(start))}")


def _skipping_virtualenv(folder: Folder) -> list[str]:
    """Return a flake8 option that skips .venv without overriding the project's own exclude list."""
    config = "\n".join(map(folder.text, (".flake8", "setup.cfg", "tox.ini")))
    if "venv" in config:
        return []
    return ["--exclude=.venv" if re.search(r"extend.exclude", config) else "--extend-exclude=.venv"]
