"""Takes out of a CI command what fits only its machine: paths, variables, shards and report formats."""

import posixpath
import re
import shlex
from dataclasses import replace

from harness.detect.calls import Call
from harness.detect.folder import Folder
from harness.detect.jobs import ROOT
from harness.detect.tools import is_outside

_OF_THE_RUNNER = re.compile(
    r"(PATH|HOME|CI|ENV|BASH_ENV|SHELL|TERM|TOX_?ENV|VIRTUAL_ENV|PYTHONUNBUFFERED|TMPDIR|MAKEFLAGS)$"
    r"|(GITHUB|GIT|GH|RUNNER|CI|DOCKER|LD|UV|PIP|POETRY|PDM|TURBO|NX|NPM_CONFIG|YARN|COVERAGE|SENTRY)_"
    r"|.*(CACHE|COLOR|_VERSION$|_HOME$|_LAUNCHER$|PROXY|REGISTRY)",
    re.IGNORECASE,
)
_OF_A_SERVICE = re.compile(
    r"DATABASE|(^|_)DB(_|$)|^PG|POSTGRES|SQL|REDIS|MONGO|BROKER|AMQP|_(HOST|PORT|URL|URI)$"
)
_REMOTE = re.compile(r"://(?!([^/@]*@)?(localhost|127\.0\.0\.1|[\w.]*example\.\w+)\b|/)")
_FOR_CI = re.compile(
    r" (--(shard|shard-id|num-shards|splits|output-format|out-format|junit-?xml)|(?<=\d )--group)[= ]\S+"
    r"| (--parallel|-j) ?\"?\$[\w{]\S*| -D ?\w*TEST(S|ING)?(:BOOL)?=(OFF|Off|off|NO|0)\b"
    r"| --[\w-]+=\S*\$\{CI_UNKNOWN\}\S*| (>>|\| *tee -a) *\S*GITHUB_STEP_SUMMARY\S*"
)


def for_this_machine(call: Call, root: Folder) -> Call:
    """Return a command that runs all of its tests, and with the build tools that are here."""
    text = " ".join(call.words)
    plain = re.sub(r" --group[= ]\d+", "", _FOR_CI.sub("", text)) if call.divisible else text
    if not root.installed("ninja"):
        plain = re.sub(r""" -G ?["']?Ninja["']?(?!\S)""", "", plain)
    if not root.installed("ccache"):
        plain = re.sub(r" -D ?\w+_LAUNCHER=\S+", "", plain)
    compiler = r" -D ?CMAKE_\w+_COMPILER=(\S+)"
    plain = re.sub(compiler, lambda found: found[0] if root.installed(found[1]) else "", plain)
    if plain == text:
        return call
    return replace(
        call, words=re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", plain) if call.divisible else [plain]
    )


def needs_ci(call: Call, root: Folder) -> str:
    """Return why a command cannot stand by itself, or nothing."""
    folder = "" if root.inner(call.folder).files else call.folder  # A real name may hold a `$`.
    text = re.sub(r"'[^']*'", "", " ".join([*call.words, folder]))
    unknown = r"\$\{?(?!PWD\b)\w" if call.divisible else r"\$\{?(CI|GITHUB|RUNNER)_"
    return "it uses a value that is known only while it runs" if re.search(unknown, text) else ""


def assignments(call: Call, root: Folder, *, with_services: bool) -> tuple[dict[str, str], list[str]]:
    """Return a command's plain variables as shell text, and the names of those that lead to a service.

    CI's address of a database may be that of the user's own database here, so it is never passed on.
    """
    kept, dropped = {}, []
    for name, value in call.env.items():
        if with_services and _OF_A_SERVICE.search(name):
            dropped.append(name)
        elif re.fullmatch(r"[A-Za-z_]\w*", name) and not _OF_THE_RUNNER.match(name):
            unfit = (
                not value.strip()
                or "$" in value
                or _REMOTE.search(value)
                or not value.replace(ROOT, "").isprintable()
            )
            unfit = unfit or (name in ("CC", "CXX") and not root.installed(value.split()[0]))
            if not (unfit or is_outside(value, call.folder)):
                up = posixpath.relpath(".", call.folder)
                pieces = (shlex.quote(piece) if piece else "" for piece in value.split(ROOT))
                kept[name] = ('"$PWD"' if up == "." else f'"$PWD"/{up}').join(pieces)
    return kept, dropped


def without_addresses(call: Call) -> tuple[list[str], list[str]]:
    """Take the variables that lead to a service out of `make test DATABASE_URL=...`, and name them."""
    given = {
        word: arg.partition("=")[0] for word, arg in zip(call.words, call.args, strict=True) if "=" in arg
    }
    found = {word: name for word, name in given.items() if name.isidentifier() and _OF_A_SERVICE.search(name)}
    if call.args[0] not in ("make", "just"):
        found = {}
    return [word for word in call.words if word not in found], list(found.values())


def from_folder(text: str, folder: str) -> str:
    """Write the repository's root as a path from this folder."""
    return text.replace(ROOT, posixpath.relpath(".", folder))
