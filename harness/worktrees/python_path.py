"""Making Python in a worktree import the worktree's code, so that checks test the right files.

An editable install can lead it back to the user's checkout, where the checks would pass whatever the
writer did. PYTHONPATH comes before an editable install, so the harness can put that right.
"""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.core.errors import AgentError
from harness.core.process_spec import ProcessSpec
from harness.core.threads import in_thread
from harness.process.children import execute
from harness.process.environment import child_environment
from harness.worktrees.redirects import Redirects
from harness.worktrees.setup_files import SetupFiles

OWN_VIRTUALENV = (
    'setup = ["uv sync"] with checks = ["uv run pytest"], or '
    'setup = ["python3 -m venv .venv", ".venv/bin/pip install -e . pytest"] '
    'with checks = ["PATH=$PWD/.venv/bin:$PATH .venv/bin/pytest"]'
)

# Runs in the user's Python, which may be old. Where setuptools cannot use a path, it installs a MAPPING.
_PROBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, os
found = [folder for folder in sys.path if not (folder + os.sep).startswith(sys.prefix + os.sep)]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        found += [os.path.dirname(path) for path in getattr(module, "MAPPING", {}).values()]
print("\\n" + json.dumps(found))
"""
_PROBE_TIMEOUT = 30

# A stub for a module that the worktree has deleted. It still finds a library of the same name.
_DELETED = """\
import importlib.machinery, importlib.util, os, sys
skipped = [os.path.realpath(folder) for folder in (os.path.dirname(__file__), {checkout!r})]
folders = [folder for folder in sys.path if os.path.realpath(folder) not in skipped]
spec = importlib.machinery.PathFinder.find_spec(__name__, folders)
if spec is None:
    raise ModuleNotFoundError("No module named %r" % __name__, name=__name__)
sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
"""


class Imports:
    """Finds where each Python interpreter imports the project from, and redirects that to the worktree."""

    def __init__(self, redirects: Redirects, warn: Callable[[str], None]) -> None:
        self._redirects = redirects
        self._warn = warn
        self._installed: dict[Path, list[str]] = {}
        self._probing = asyncio.Lock()

    async def redirect(self, spec: ProcessSpec, commands: Sequence[str]) -> dict[str, str]:
        """Return the environment variables that make these commands import from the worktree."""
        variables = child_environment(spec)
        given = [folder for folder in variables.get("PYTHONPATH", "").split(os.pathsep) if folder]
        folders = list(given)
        deleted: dict[str, str] = {}
        for python in dict.fromkeys(_interpreters(commands, spec.path, variables.get("PATH"))):
            for folder in await self._search_path(python, spec):
                if (own := self._redirects.counterpart(folder, spec.path)) and own.exists():
                    folders.append(str(own))
                    deleted |= await in_thread(self._deleted_modules, folder, own, spec.path)
                    self._warn(
                        f"{python} imports this project from your checkout, at {folder}, so the worktree's "
                        "own code is put first on PYTHONPATH. "
                        f"A virtualenv for each worktree is safer: {OWN_VIRTUALENV}."
                    )
        if deleted:
            folders.append(str(self._redirects.folder_of(deleted)))
        return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(folders))} if folders != given else {}

    def _deleted_modules(self, checkout: str, own: Path, worktree: Path) -> dict[str, str]:
        """Return a stub for each tracked top-level module that only the checkout still has."""
        files = [*Path(checkout).glob("*.py"), *Path(checkout).glob("*/__init__.py")]
        names = (file.relative_to(checkout) for file in files)
        return {
            f"{name.parts[0].removesuffix('.py')}.py": _DELETED.format(checkout=checkout)
            for name in names
            if not (own / name).exists() and self._redirects.tracked(f"{checkout}/{name}", worktree)
        }

    async def _search_path(self, python: Path, spec: ProcessSpec) -> list[str]:
        """Return an interpreter's import folders outside its own prefix, cached.

        Empty if it cannot be run.
        """
        async with self._probing:
            if python not in self._installed:
                found = []
                with suppress(AgentError, ValueError):
                    done = await execute([str(python), "-E", "-c", _PROBE], spec, timeout=_PROBE_TIMEOUT)
                    found = json.loads(done.output.strip().rpartition("\n")[2])
                self._installed[python] = found
        return self._installed[python]


def _interpreters(commands: Sequence[str], worktree: Path, search: str | None) -> Iterator[Path]:
    """Yield the Python interpreters that commands may start: the one on PATH, and those of their scripts."""
    for word in dict.fromkeys(["python3", *re.findall(r"""[^\s;&|()'"=]+""", " ".join(commands))]):
        word = os.path.expanduser(os.path.expandvars(word))
        if not (found := shutil.which(worktree / word) if "/" in word else shutil.which(word, path=search)):
            continue
        # The file itself is not resolved: a virtualenv's python is a symlink to the base interpreter.
        program = Path(found).parent.resolve() / Path(found).name
        if program.name.startswith("python"):
            yield program
            continue
        with suppress(OSError), program.open("rb") as script:
            # Where the path is too long for a #! line, pip and uv start the script through the shell.
            if named := re.match(rb"""#!(?:/bin/sh\n'''exec' ['"]?)?(/.*/python[\d.]*)""", script.read(4096)):
                yield Path(os.fsdecode(named[1]))


def installed_as_copy(setup_files: SetupFiles) -> bool:
    """Return whether setup ran a non-editable `pip install .`, whose copy goes stale with any commit."""
    for path in setup_files.made:
        if path.endswith(".dist-info/direct_url.json"):  # PEP 610
            origin = json.loads((setup_files.root / path).read_bytes())
            here = setup_files.root.name in origin.get("url", "")
            if here and "dir_info" in origin and not origin["dir_info"].get("editable"):
                return True
    return False
