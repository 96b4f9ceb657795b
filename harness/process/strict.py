"""Makes a failure before a pipe, or earlier in a list, fail a whole shell command.

`set -e` misses `a && b` and `! a` on an earlier line. `pipefail` is not in every `sh`, fails `yes | head`,
and turns `! git diff | grep -q X` into a pass. So the command's text is kept, with additions around it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.process.shell_syntax import Block, Chain, Command, Pipeline, Unreadable, parse

# On one line, so that the shell's messages keep their line numbers.
_FUNCTIONS = " ".join(
    line.strip()
    for line in """
    _harness_passed() {
      set -- "$?";
      [ "$1" = 0 ] || echo "Stopped, since a command exited with status $1." >&2;
      return "$1";
    };
    _harness_report() {
      set -- "$?" "$@";
      if [ "$1" != 141 ] && [ "$1" != "$3" ] || [ "$2" = last ]; then echo "$2 $1" >&7; fi;
      if [ "${4-}" = drain ]; then { command head -c 8388608 <&7 >/dev/null 2>&1 7<&- 8>&- & } 7<&0; fi;
      exit 0;
    };
    _harness_status() {
      _last=1 _early=0;
      while IFS=' ' read -r _place _status; do
        if [ "$_place" = last ]; then _last=$_status; elif [ "$_status" != 0 ]; then _early=$_status; fi;
      done;
      [ "$_last" = 0 ] || return "$_last";
      [ "$_early" = 0 ] || echo "A command before a pipe exited with status $_early." >&2;
      return "$_early";
    };
    """.strip().splitlines()
)
"""Each command of a pipeline reports its status on descriptor 7, while 8 holds the real output.

What a reader such as `head` leaves unread is drained, up to 8 MiB, so that a test suite before it runs to its
own end. A writer that goes on beyond that gets SIGPIPE, status 141, which is no failure.
"""

_SEARCHES = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag"}
_PASSES_ON = {"tee", "tail", "head", "cat"}
_LEAVES = {"exit", "return", "break", "continue"}
_ENDLESS = re.compile(r"^(yes|while|until|ping|watch)\b|\b(tail|logs|journalctl)\b.*\s(-\w*[fF]|--follow)\b")
_READS_STATUS = re.compile(r"\$\{?\?")
_ASSIGNMENT = re.compile(r"\w+=")

Insertion = tuple[int, str]
"""An offset in the command, and the text that goes there."""


@dataclass(frozen=True)
class _Context:
    """Where in a command a part stands."""

    stop: str | None = "exit"
    """What ends the list here after a failure. None where the list must go on."""
    asks: bool = False
    """Its status is the answer to a question, so a failure could become a pass."""


def strict(command: str) -> str:
    """Return a command for bash or sh that does the same, and fails if any part fails unhandled."""
    try:
        insertions = list(_Rewriter(command).block(parse(command), _Context()))
    except (Unreadable, RecursionError):
        pipes = "" if "! " in command else "(set -o pipefail) 2>/dev/null && set -o pipefail; "
        return f"set -e; {pipes}{command}"
    if not insertions:
        return command
    parts, done = [_FUNCTIONS, " "], 0
    for offset, text in sorted(insertions, key=lambda insertion: insertion[0]):
        parts += [command[done:offset], text]
        done = offset
    return "".join([*parts, command[done:]])


class _Rewriter:
    """Yields the insertions for one command, in the order in which those at one offset must stand."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._own_pipes = bool(re.search(r"\bset\s[^\n;]*\bpipefail\b|\bPIPESTATUS\b", text))
        """The author sees to the statuses in pipes."""
        self._lenient = False
        """`set +e` was the last word on that."""

    def block(self, block: Block, context: _Context) -> Iterator[Insertion]:
        context = _inside(block, context)
        for chain, following in zip(block.chains, [*block.chains[1:], None], strict=False):
            yield from self._chain(chain, context)
            if option := re.match(r"set\s+([-+])(\w*e|o errexit)", self._text[chain.start : chain.end]):
                self._lenient = option[1] == "+"
            if not context.stop or self._lenient or chain.background or _is_guard(chain):
                continue
            if not self._reads_status(following) if following else block.role == "loop":
                yield chain.end, f'; _harness_passed "${{_-}}" || {context.stop}'

    def _reads_status(self, chain: Chain) -> bool:
        """Tell whether a chain takes over the status of the one before. To print it is not enough."""
        first = chain.pipelines[0].commands[0]
        line = self._text[first.start : first.end].partition("\n")[0]
        prints = _name(first) in ("echo", "printf")
        return "PIPESTATUS" in line or (not prints and bool(_READS_STATUS.search(line)))

    def _chain(self, chain: Chain, context: _Context) -> Iterator[Insertion]:
        for index, pipeline in enumerate(chain.pipelines):
            later = chain.operators[index:]
            decides = later[:1] == ["&&"] and ("||" in later or _is_guard(chain))
            own = context
            if pipeline.negated or decides:
                own = _Context(stop=None, asks=True)
            elif "||" in later:
                own = replace(context, stop=None)
            yield from self._pipeline(pipeline, own)

    def _pipeline(self, pipeline: Pipeline, context: _Context) -> Iterator[Insertion]:
        commands = pipeline.commands
        # In `! lint | grep -q ERROR`, the question is put to grep alone.
        asks_last = context.asks and _name(commands[-1]) not in _PASSES_ON
        if len(commands) == 1 or self._own_pipes or asks_last:
            for command in commands:
                yield from self._blocks(command, context)
            return
        drain = "" if any(_ENDLESS.search(" ".join(command.words)) for command in commands) else " drain"
        yield commands[0].start, "{ { "
        for index, command in enumerate(commands):
            last = command is commands[-1]
            report = f"{'last' if last else 'early'} {_no_match(command)}{drain if index else ''}"
            yield command.start, f"( trap '_harness_report {report}' EXIT; ( "
            yield from self._blocks(command, context if context.asks else _Context())
            yield command.end, f" ) {'>&8 ' if last else ''}7>&- 8>&- )"
        yield commands[-1].end, "; } 7>&1 | _harness_status; } 8>&1"

    def _blocks(self, command: Command, context: _Context) -> Iterator[Insertion]:
        for block in command.blocks:
            yield from self.block(block, context)


def _inside(block: Block, outer: _Context) -> _Context:
    match block.role:
        case "condition":
            return _Context(stop=None, asks=True)
        case "substitution":  # To stop early would cut its output short, and its status is often lost.
            return replace(outer, stop=None)
        case "function":
            return _Context(stop="return")
        case "subshell" if not outer.asks:
            return _Context()
    return outer


def _name(command: Command) -> str:
    program = next((word for word in command.words if not _ASSIGNMENT.match(word)), "")
    return program.rpartition("/")[2]


def _no_match(command: Command) -> int:
    """Return the status by which a search says that it found nothing, or 0 for another command."""
    name = _name(command)
    if name in _SEARCHES or (name == "git" and "grep" in command.words):
        return 1
    return 123 if name == "xargs" and _SEARCHES.intersection(command.words) else 0


def _is_guard(chain: Chain) -> bool:
    """Tell whether a chain is of the form `condition && exit`, which only goes on where it fails."""
    if chain.operators[-1:] != ["&&"]:
        return False
    command = chain.pipelines[-1].commands[0]
    if command.words[0] == "{" and command.blocks[0].chains:
        command = command.blocks[0].chains[-1].pipelines[0].commands[0]
    return _name(command) in _LEAVES
