"""Makes a shell command fail when any part of it fails and nothing handles that.

A question, such as `test` or `grep`, has not failed where its "no" is put to use. A program that the command
starts, be it another shell, answers by its exit status alone.

`set -e` misses `a && b`, `! a` and `export x=$(a)`. `pipefail` is not in every `sh`, fails `yes | head`,
and turns `! git diff | grep -q X` into a pass. So the command's text is kept, with additions around it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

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
    _harness_lost() {
      set -- "$?" "$1";
      if [ "$1" = "$2" ] || [ "$1" = 141 ]; then return "$1"; fi;
      echo "Stopped, since a command whose output is used exited with status $1." >&2;
      kill -USR1 $$;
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
    _harness_each() {
      shift;
      [ "$#" != 0 ] || { wait; return; };
      _failed=0;
      for _job in "$@"; do
        wait "$_job" && _last=0 || _last=$?;
        [ "$_last" = 0 ] || [ "$_last" = 143 ] || _failed=$_last;
      done;
      [ "$_failed" = 0 ] || return "$_failed";
      return "$_last";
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
The shell drops the status of a `$(...)` in an argument, so a failure there ends the shell by a signal.
`wait A B` has only B's status, so each job gets its own `wait`. One that `kill` ended has not failed.
It has no trap, which bash 5.2 can lose while it reads another `$(...)`.
"""

_SEARCHES = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag"}
_QUESTIONS = {"[", "[[", "test", "diff", "cmp", "which", "type", "hash", "pgrep"}
"""Further programs whose status 1 is an answer."""
_PASSES_ON = {
    *("tee", "tail", "head", "cat", "sed", "sort", "uniq", "cut", "tr", "wc", "nl", "fold", "column", "ts"),
    *("xcpretty", "xcbeautify"),
}
"""Programs that only copy or reshape their input, so that their status answers no question."""
_GIVES_ANSWER = re.compile(r"\bsed .*[qQ] ?[1-9]|\bsort .*(-[a-z]*[cC]|--check)\b")
"""The uses of those programs in which it does."""
_LEAVES = {"exit", "return", "break", "continue"}
_COMPOUND = {"{", "(", "for", "while", "until", "if", "case"}
_ENDLESS = re.compile(r"^(yes|while|until|ping|watch)\b|\b(tail|logs|journalctl)\b.*\s(-\w*[fF]|--follow)\b")
_READS_STATUS = re.compile(r"\$\{?\?")
_ASSIGNMENT = re.compile(r"\w+=")
_COUNTS = re.compile(r"\(\( *(\w+(\+\+|--)|(\+\+|--)\w+|\w+ *[-+]= *\$?\w+) *\)\)|let \w+(\+\+|--)")
"""Arithmetic that changes a counter. Its status is 1 where its value is 0."""
_READS_ALL = re.compile(r"""\s-r?d ?(''|"")\s.*<<""")
"""The options of a `read` that takes a whole here-document, and so always meets its end."""

Insertion = tuple[int, str]
"""An offset in the command, and the text that goes there."""


@dataclass(frozen=True)
class _Context:
    """The position of a part within a command, as far as it matters to failures."""

    stop: str | None = "exit"
    """What ends the list here after a failure. None where the list must go on."""
    is_condition: bool = False
    """Its status is used as a condition, so a failure could become a pass."""
    is_handled: bool = False
    """A `||` further out takes care of a failure."""
    checks_last: bool = False
    """Nothing further out looks at the status of the list's last chain."""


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
            wanted = not self._reads_status(following) if following else context.checks_last
            checked = bool(wanted and context.stop and not self._lenient and not chain.background)
            # The status of such a chain may be its condition's, so it is checked from within.
            within = checked and _ends_in_condition(chain)
            action = _action_of(chain) if within else None
            yield from self._chain(chain, replace(context, checks_last=within and not action))
            if option := re.match(r"set\s+([-+])(\w*e|o errexit)", self._text[chain.start : chain.end]):
                self._lenient = option[1] == "+"
            if chain.background and self._awaits and not self._lenient:
                yield self._text.index("&", chain.end) + 1, ' _harness_jobs="${_harness_jobs-} $!";'
            harmless = self._harmless_status(chain, is_last=not following)
            check = f'; _harness_passed {harmless} "${{_-}}" || {context.stop}'
            if action:
                yield chain.pipelines[action - 1].commands[-1].end, " && { :"
                yield chain.end, f"{check}; }}"
            elif checked and not within:
                yield chain.end, check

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
        return _no(inner[0]) if len(inner) == 1 else 0

    def _reads_status(self, chain: Chain) -> bool:
        """Tell whether a chain uses the exit status of the one before. Only printing it does not count."""
        first = chain.pipelines[0].commands[0]
        line = self._text[first.start : first.end].partition("\n")[0]
        prints = _name(first) in ("echo", "printf")
        return "PIPESTATUS" in line or (not prints and bool(_READS_STATUS.search(line)))

    def _chain(self, chain: Chain, context: _Context) -> Iterator[Insertion]:
        for index, pipeline in enumerate(chain.pipelines):
            later = chain.operators[index:]
            decides = later[:1] == ["&&"] and ("||" in later or _leaves(chain))
            own = context
            if pipeline.negated or decides:
                own = _Context(stop=None, is_condition=True)
            elif "||" in later:
                own = replace(context, stop=None, is_handled=context.is_handled or not _leaves(chain))
            if later.count("||") == 1 and _gives_up(chain) and not (pipeline.negated or context.is_condition):
                yield from self._required(pipeline, own)
            else:
                yield from self._pipeline(pipeline, own)

    def _required(self, pipeline: Pipeline, context: _Context) -> Iterator[Insertion]:
        """Give a group before `|| exit 1` the status of a failure in any of its lines."""
        command = pipeline.commands[0]
        if len(pipeline.commands) > 1 or command.words[0] not in _COMPOUND:
            yield from self._pipeline(pipeline, context)
            return
        # To exit from a group would skip what follows the `||`, so its failure waits in a variable.
        status = f"_harness_group{command.start}"
        stop = "exit" if command.words[0] == "(" else f"{status}=$?"
        yield command.start, f"{{ {status}=0; "
        yield from self._pipeline(pipeline, replace(context, stop=stop))
        yield command.end, f' && (exit "${status}"); }}'

    def _pipeline(self, pipeline: Pipeline, context: _Context) -> Iterator[Insertion]:
        commands = pipeline.commands
        # In `! lint | grep -q ERROR`, only grep is the condition.
        last_is_condition = context.is_condition and not _passes_on(commands[-1])
        if len(commands) == 1 or self._own_pipes or last_is_condition:
            for command in commands:
                yield from self._blocks(command, context)
            return
        drain = "" if any(_ENDLESS.search(" ".join(command.words)) for command in commands) else " drain"
        yield commands[0].start, "{ { "
        for index, command in enumerate(commands):
            last = command is commands[-1]
            # In `diff a b | head` the difference is the failure. In `diff a b | wc -l` it is a number.
            answer = _no(command) if _is_search(command) or _name(commands[-1]) == "wc" else 0
            report = f"{'last' if last else 'early'} {answer}{drain if index else ''}"
            yield command.start, f"( trap '_harness_report {report}' EXIT; ( "
            yield from self._blocks(command, _in_subshell(context))
            yield command.end, f" ) {'>&8 ' if last else ''}7>&- 8>&- )"
        yield commands[-1].end, "; } 7>&1 | _harness_status; } 8>&1"

    def _blocks(self, command: Command, context: _Context) -> Iterator[Insertion]:
        for block in command.blocks:
            yield from self.block(block, context)
        if command.words[0] == "wait" and _names_jobs(command) and not self._lenient:
            yield command.start, "_harness_each "
        if context.is_condition or self._lenient:
            return
        if command.words[0] == "wait" and not _wait_arguments(command) and self._awaits:
            yield command.start, "_harness_"
        substitutions = [block for block in command.blocks if block.role == "substitution" and block.chains]
        if len(substitutions) == 1 and all(map(_ASSIGNMENT.match, command.words)):
            return  # The assignment has its status.
        for last in (block.chains[-1] for block in substitutions):
            text = self._text[last.start : last.end]
            is_handled = context.is_handled or _expects_errors(command, text)
            # `$(<file)` is no command, and the "no" of `command -v` varies.
            if not (is_handled or last.background or text.startswith(("<", "command -v"))):
                answer = _no(last.pipelines[-1].commands[-1]) or int(bool(_action_of(last)))
                yield last.end, f" || _harness_lost {answer}"


def _expects_errors(command: Command, substitution: str) -> bool:
    """Tell whether a substitution sends its errors away, or hands them to a command that examines them."""
    examines = _name(command) in {*_QUESTIONS, *_SEARCHES, "case"}
    return "2>" in (substitution if examines else substitution.replace("2>&1", ""))


def _inside(block: Block, outer: _Context) -> _Context:
    match block.role:
        case "condition":
            return _Context(stop=None, is_condition=True)
        case "substitution":  # To stop early would cut its output short.
            return replace(outer, stop=None)
        case "function":
            return _Context(stop="return")
        case "subshell":
            return _in_subshell(outer)
        case "loop":
            return replace(outer, checks_last=True)
    return outer


def _in_subshell(outer: _Context) -> _Context:
    return outer if outer.is_condition else _Context(is_handled=outer.is_handled)


def _name(command: Command) -> str:
    program = next((word for word in command.words if not _ASSIGNMENT.match(word)), "")
    return program.rpartition("/")[2]


def _passes_on(command: Command) -> bool:
    return _name(command) in _PASSES_ON and not _GIVES_ANSWER.search(" ".join(command.words))


def _is_search(command: Command) -> bool:
    name = _name(command)
    return name in _SEARCHES or (name in ("git", "xargs") and not _SEARCHES.isdisjoint(command.words))


def _no(command: Command) -> int:
    """Return the status by which a question says "no", or 0 for another command."""
    name, words = _name(command), command.words
    if _is_search(command):
        return 123 if name == "xargs" else 1
    return int(name in _QUESTIONS or words[0].startswith("((") or words[:2] == ["command", "-v"])


def _action_of(chain: Chain) -> int | None:
    """Return the index of the pipeline that is the action in `QUESTION && action` or `ANYTHING && exit`."""
    if chain.operators[-1:] != ["&&"]:
        return None
    if _leaves(chain):
        return len(chain.operators)
    asks = [all(map(_no, pipeline.commands)) for pipeline in chain.pipelines]
    first = asks.index(False) if False in asks else 0
    return first if first and "||" not in chain.operators[first - 1 :] else None


def _ends_in_condition(chain: Chain) -> bool:
    """Tell whether a chain's status may be that of a condition before `&&`, even one in an `if` or a loop."""
    if chain.operators or chain.pipelines[0].negated or len(chain.pipelines[0].commands) > 1:
        return bool(_action_of(chain))
    blocks = [one for one in chain.pipelines[0].commands[0].blocks if one.role in ("plain", "loop")]
    return any(_ends_in_condition(block.chains[-1]) for block in blocks if block.chains)


def _wait_arguments(command: Command) -> list[str]:
    """Return the words between `wait` and its redirections."""
    return list(takewhile(lambda word: not re.match(r"[\d&]*[<>]", word), command.words[1:]))


def _names_jobs(command: Command) -> bool:
    return any(not word.startswith("-") for word in _wait_arguments(command)[:1])


def _final(chain: Chain) -> Command:
    """Return the command that a chain ends in, also where that is the last of a group."""
    command = chain.pipelines[-1].commands[0]
    if command.words[0] == "{" and command.blocks[0].chains:
        return command.blocks[0].chains[-1].pipelines[0].commands[0]
    return command


def _leaves(chain: Chain) -> bool:
    """Tell whether a chain ends in `exit` or the like."""
    return _name(_final(chain)) in _LEAVES


def _gives_up(chain: Chain) -> bool:
    """Tell whether a chain ends in `|| exit 1`, or another way to leave with a failure."""
    if chain.operators[-1:] != ["||"] or (command := _final(chain)).words[0] not in ("exit", "return"):
        return False
    return command.words[1] != "0" if command.words[1:] else command is chain.pipelines[-1].commands[0]
