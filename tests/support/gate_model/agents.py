"""The scripted agents, the check and the commit hook, and the ledger in which they write what they saw.

They use the shell's own commands wherever they can, since a process costs more than all else that they do.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

DECISION = "THE-PLANNERS-DECISION"
STRICT = "NOTHING-IS-GOOD-ENOUGH"
"""The prompt of the reviewer `strict`, which rejects every change."""
WORK_FILE = re.compile(r"f\d+\.[a-z]+(\.f\d+)?")

PRELUDE = """
note() { echo "$1|${HARNESS_TASK:-}|$2" >> "$AGENTS/ledger"; }
list() { set -- f[0-9]*; files=$*; }
"""

AGENT = r"""
hold() {
  [ -e "$AGENTS/hold" ] && read -r wanted < "$AGENTS/hold" && [ "$wanted" = "$1 $HARNESS_TASK" ] || return 0
  : > "$AGENTS/held"
  while [ -e "$AGENTS/hold" ]; do sleep 0.02; done
}
case $HARNESS_ROLE in
implementer)
  list; note found "$files"
  for script in "$AGENTS/first-$HARNESS_TASK" "$AGENTS/again-$HARNESS_TASK"; do
    if [ -s "$script" ]; then . "$script"; : > "$script"; break; fi
  done
  list; note left "$files"
  hold writer
  [ -z "${crash:-}" ] || exit 3
  note finished ;;
reviewer)
  content='f[0-9]+[.][a-z]+([.]f[0-9]+)?=text|f[0-9]+[.]link'
  shown=$(grep -oE "^[+]f[0-9]+[.]sloppy|$content|# Change 2|@DECISION@|@STRICT@")
  set -- $shown
  case $shown in
  *"# Change 2"*) hold picker; echo '{"status": "ok", "choice": 1}'; exit ;;
  *@STRICT@*) note rejected-strictly "$*" ;;
  *+f*) note rejected "$*" ;;
  *) note approved "$*"; hold reviewer; echo '{"status": "ok", "verdict": "approve"}'; exit ;;
  esac
  hold reviewer
  echo '@REJECTION@' ;;
planner) cat "$AGENTS/planned" ;;
*) echo '{"status": "ok"}' ;;
esac
"""

CHECK = """
list
for file in $files; do
  case $file in
  *.broken) [ -n "${LENIENT:-}" ] ;;
  *.needs.*) [ -e "${file##*.}.good" ] ;;
  *.against.*) [ ! -e "${file##*.}.good" ] ;;
  esac || { note failed "$files"; echo "The check failed."; exit 1; }
done
note "passed${LENIENT:+-leniently}" "$files"
"""

HOOK = """
set -- *.secret
[ -e "$1" ] || exit 0
secrets=$(git diff --cached --name-only --diff-filter=A -- '*.secret')
[ -n "$secrets" ] || exit 0
set -- $secrets
note hook-refused "$*"
exit 1
"""


def content_of(file):
    """Return a file's one line. It differs from the name, since to name a file is not to show it."""
    return f"{file}=text"


def kind_of(file):
    return file.split(".")[1]


def partner_of(file):
    """Return the file that a `needs` file cannot pass without, or that an `against` file cannot pass with."""
    return f"{file.split('.')[2]}.good"


def would_pass(files):
    """Say what the check says of a tree with these files, when it is not lenient."""
    for file in files:
        kind = kind_of(file)
        if kind == "broken":
            return False
        if kind in ("needs", "against") and (partner_of(file) in files) != (kind == "needs"):
            return False
    return True


@dataclass(frozen=True)
class Entry:
    """One line of the ledger."""

    event: str
    task: str
    files: frozenset
    saw_decision: bool


class Agents:
    def __init__(self, folder: Path, checkout: Path):
        self.folder, self.checkout, self._read_up_to = folder, checkout, 0
        folder.mkdir()
        finding = {"path": "a.txt", "line": 1, "severity": "major", "message": "No."}
        rejection = json.dumps({"status": "ok", "verdict": "request_changes", "findings": [finding]})
        agent = AGENT.replace("@DECISION@", DECISION).replace("@STRICT@", STRICT)
        self._write_script(folder / "agent", agent.replace("@REJECTION@", rejection))
        self._write_script(folder / "check", CHECK)
        (folder / "ledger").touch()

    def _write_script(self, path, text):
        path.write_text(f"#!/bin/sh\nAGENTS='{self.folder}'\n{PRELUDE}{text}")
        path.chmod(0o755)

    def install_hook(self):
        self._write_script(self.checkout / ".git/hooks/pre-commit", HOOK)

    @property
    def settings(self):
        """The variables that make the harness use these scripts."""
        backend = {"command": [str(self.folder / "agent")]}
        return {
            "HARNESS_BACKEND": "alpha",
            "HARNESS_BACKENDS": json.dumps({"alpha": backend, "beta": backend}),
            "HARNESS_CHECKS": json.dumps([str(self.folder / "check")]),
        }

    def instruct(self, task, file, *, delete, repair, flaws):
        """Have a writer add `file` at its next start, and swap its flaws for `repair` at the one after."""
        first = [f"rm -f {' '.join(delete)}"] if delete else []
        match kind_of(file):
            case "link":
                first.append(f"ln -s '{self.checkout}/a.txt' {file}")
            case _:
                first.append(f"echo {content_of(file)} > {file}")
        match kind_of(file):
            case "crashed":
                first.append("crash=1")
            case "half":
                first.append(f"echo {file} >> library/a.txt")
            case "secret":
                first.append(f"git add {file}; git commit -q --no-verify -m 'Add a secret'")
        again = [f"rm -f {' '.join(flaws)}"] if flaws else []
        (self.folder / f"first-{task}").write_text("\n".join(first))
        (self.folder / f"again-{task}").write_text(
            "\n".join([*again, f"echo {content_of(repair)} > {repair}"])
        )

    def plan(self, tasks):
        """Have the planner propose these tasks."""
        (self.folder / "planned").write_text(
            json.dumps({"status": "ok", "summary": DECISION, "tasks": tasks})
        )

    def hold(self, role, task):
        """Make this agent wait, once it has done its work, until `release`."""
        (self.folder / "hold").write_text(f"{role} {task}\n")

    @property
    def is_held(self):
        return (self.folder / "held").exists()

    def release(self):
        for name in ("hold", "held"):
            (self.folder / name).unlink(missing_ok=True)

    def news(self):
        """Return the ledger's entries since the last call."""
        with (self.folder / "ledger").open("rb") as ledger:
            ledger.seek(self._read_up_to)
            text = ledger.read()
        self._read_up_to += len(text)
        lines = (line.split("|") for line in text.decode().splitlines())
        return [
            Entry(event, task, frozenset(one[0] for one in WORK_FILE.finditer(rest)), DECISION in rest)
            for event, task, rest in lines
        ]
