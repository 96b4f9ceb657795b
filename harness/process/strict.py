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
      set -- "$?" "$1";
      [ "$1" != "$2" ] || return 0;
      [ "$1" = 0 ] || echo "Stopped, since a command exited with status $1." >&2;
      return "$1";
    };
    _harness_report() {
      set -- "$?" "$@";
      if [ "$1" != 141 ] && [ "$1" != "$3" ] || [ "$2" = last ]; then echo "$2 $1" >&7; fi;
      if [ "${4-}" = drain ]; then { command head -c 8388608 <&7 >/dev/null 2>&1 7<&- 8>&- & } 7<&0; fi;
      exit 0;
    };
    _harness_wait() {
      _failed=0;
      for _job in ${_harness_jobs-}; do wait "$_job" || case $? in 127) ;; *) _failed=1 ;; esac; done;
      _harness_jobs=;
      [ "$_failed" = 0 ] || echo "A command in the background failed." >&2;
      return "$_failed";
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
_COUNTS = re.compile(r"\(\( *(\w+(\+\+|--)|(\+\+|--)\w+|\w+ *[-+]= *\$?\w+) *\)\)|let \w+(\+\+|--)")
"""Arithmetic that changes a counter. Its status is 1 where its value is 0."""
_READS_ALL = re.compile(r"""\s-r?d ?(''|"")\s.*<<""")
"""The options of a `read` that takes a whole here-document, and so always meets its end."""
_SHELLS = {"sh", "bash", "dash"}
_STARTS_OTHERS = {"env", "exec", "nice", "timeout", "xvfb-run", "uv", "poetry", "pdm", "pipenv", "bundle"}
_QUOTED_SCRIPT = re.compile(r"""'[^']*'|"(?:[^"\\`$]|\$(?!\())*\"""")
"""A quoted script that its shell will read as written, apart from variables."""

Insertion = tuple[int, str]
"""An offset in the command, and the text that goes there."""


@dataclass(frozen=True)
class _Context:
    """The position of a part within a command, as far as it matters to failures."""

    stop: str | None = "exit"
    """What ends the list here after a failure. None where the list must go on."""
    is_condition: bool = False
    """Its status is used as a condition, so a failure could become a pass."""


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
    """Yields the insertions for one command. Those at the same offset come in the order to apply them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._own_pipes = bool(re.search(r"\bset\s[^\n;]*\bpipefail\b|\bPIPESTATUS\b", text))
        """The command handles the statuses in its pipes itself."""
        self._lenient = False
        """`set +e` is in effect."""
        self._awaits = bool(re.search(r"\bwait\b", text)) and not re.search(r"\bp?kill(all)?\b", text)
        """It waits for what it starts in the background. A server that it ends would seem to fail."""

    def block(self, block: Block, context: _Context) -> Iterator[Insertion]:
        context = _inside(block, context)
        for chain, following in zip(block.chains, [*block.chains[1:], None], strict=False):
            yield from self._chain(chain, context)
            if option := re.match(r"set\s+([-+])(\w*e|o errexit)", self._text[chain.start : chain.end]):
                self._lenient = option[1] == "+"
            if chain.background and self._awaits and not self._lenient:
                yield self._text.index("&", chain.end) + 1, ' _harness_jobs="${_harness_jobs-} $!";'
            if not context.stop or self._lenient or chain.background or _is_guard(chain):
                continue
            if not self._reads_status(following) if following else block.role == "loop":
                harmless = self._harmless_status(chain, is_last=not following)
                yield chain.end, f'; _harness_passed {harmless} "${{_-}}" || {context.stop}'

    def _harmless_status(self, chain: Chain, *, is_last: bool) -> int:
        """Return the status that is no failure of a chain that only sets a variable, or else 0."""
        if chain.operators or chain.pipelines[0].negated or len(chain.pipelines[0].commands) > 1:
            return 0
        command, text = chain.pipelines[0].commands[0], self._text[chain.start : chain.end]
        if _COUNTS.fullmatch(text) or (_name(command) == "read" and _READS_ALL.search(text)):
            return 1
        if is_last or _name(command) or len(command.blocks) != 1 or len(command.blocks[0].chains) != 1:
            return 0
        # In `count=$(grep -c TODO file)`, nothing found is an answer. After a pipe it could hide a failure.
        inner = [one for pipeline in command.blocks[0].chains[0].pipelines for one in pipeline.commands]
        return _no_match(inner[0]) if len(inner) == 1 else 0

    def _reads_status(self, chain: Chain) -> bool:
        """Tell whether a chain uses the exit status of the one before. Only printing it does not count."""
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
                own = _Context(stop=None, is_condition=True)
            elif "||" in later:
                own = replace(context, stop=None)
            yield from self._pipeline(pipeline, own)

    def _pipeline(self, pipeline: Pipeline, context: _Context) -> Iterator[Insertion]:
        commands = pipeline.commands
        # In `! lint | grep -q ERROR`, only grep is the condition.
        last_is_condition = context.is_condition and _name(commands[-1]) not in _PASSES_ON
        if len(commands) == 1 or self._own_pipes or last_is_condition:
            for command in commands:
                yield from self._blocks(command, context)
            return
        drain = "" if any(_ENDLESS.search(" ".join(command.words)) for command in commands) else " drain"
        yield commands[0].start, "{ { "
        for index, command in enumerate(commands):
            last = command is commands[-1]
            report = f"{'last' if last else 'early'} {_no_match(command)}{drain if index else ''}"
            yield command.start, f"( trap '_harness_report {report}' EXIT; ( "
            yield from self._blocks(command, context if context.is_condition else _Context())
            yield command.end, f" ) {'>&8 ' if last else ''}7>&- 8>&- )"
        yield commands[-1].end, "; } 7>&1 | _harness_status; } 8>&1"

    def _blocks(self, command: Command, context: _Context) -> Iterator[Insertion]:
        for block in command.blocks:
            yield from self.block(block, context)
        if context.is_condition or self._lenient:
            return
        if command.words == ["wait"] and self._awaits:
            yield command.start, "_harness_"
        if _expects_no_output(command) and "/dev/null" not in command.words[2]:
            last = command.blocks[0].chains[-1]
            found_nothing = _no_match(last.pipelines[-1].commands[-1]) or 1
            yield last.end, f" || [ $? = {found_nothing} ] || echo failed"
        if script := _script_of(command):
            yield from self._script(command, script, context if _name(command) == "eval" else _Context())

    def _script(self, command: Command, word: str, context: _Context) -> Iterator[Insertion]:
        """Yield the insertions for a script in quotes, each escaped for its place in them."""
        start, script = self._text.index(word, command.start) + 1, word[1:-1]
        try:
            inner = list(_Rewriter(script).block(parse(script), context))
        except Unreadable:
            return
        for offset, text in [(0, f"{_FUNCTIONS} "), *inner] if inner else []:
            escaped = text.replace("'", "'\\''") if word[0] == "'" else re.sub(r'[\\"$`]', r"\\\g<0>", text)
            yield start + offset, escaped


def _inside(block: Block, outer: _Context) -> _Context:
    match block.role:
        case "condition":
            return _Context(stop=None, is_condition=True)
        case "substitution":  # To stop early would cut its output short, and its status is often lost.
            return replace(outer, stop=None)
        case "function":
            return _Context(stop="return")
        case "subshell" if not outer.is_condition:
            return _Context()
    return outer


def _name(command: Command) -> str:
    program = next((word for word in command.words if not _ASSIGNMENT.match(word)), "")
    return program.rpartition("/")[2]


def _script_of(command: Command) -> str | None:
    """Return the quoted script of `bash -c` or `eval`."""
    words, name = command.words, _name(command)
    scripts = words[1:] if name == "eval" and len(words) == 2 else []
    if name in _SHELLS | _STARTS_OTHERS:
        scripts = [
            script
            for shell, option, script in zip(words, words[1:], words[2:], strict=False)
            if shell.rpartition("/")[2] in _SHELLS and re.fullmatch(r"-[a-z]*c", option)
        ]
    return next(filter(_QUOTED_SCRIPT.fullmatch, scripts), None)


def _expects_no_output(command: Command) -> bool:
    """Tell whether a command is like `test -z "$(gofmt -l .)"`, which passes if gofmt cannot run."""
    words, blocks = command.words, command.blocks
    if words[:2] not in (["test", "-z"], ["[", "-z"]) or len(blocks) != 1 or not blocks[0].chains:
        return False
    return words[2].startswith(('"$(', "$(")) and not blocks[0].chains[-1].operators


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
