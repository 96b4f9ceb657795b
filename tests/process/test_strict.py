"""A failure in any part fails a shell command, and what passed for a good reason still passes."""

import shutil
import subprocess
import sys

import pytest

from harness.process.strict import strict

LOUD = f"{sys.executable} -S -c 'print(\"x\\n\" * 300000); raise SystemExit(%d)'"
FAILING = [
    "false | tail -20",
    'echo "$(false 2>&1)" | tail -5',
    "export OUT=$(false 2>&1)",
    "false 2>&1 | tee log | tail -1",
    "true && false 2>&1 | cat",
    "false | cat && echo ok",
    "false | cat || exit 1",
    "false |\n  # why\n  cat",
    "false\ntrue",
    "false; true",
    'false; echo "status $?"',
    "false && true\ntrue",
    "! true\ntrue",
    "(false; true)",
    "(false; true) || exit 1",
    "{ false; true; } | cat",
    "if true; then false; true; fi",
    "if ! false | tee log; then exit 1; fi",
    "for n in 1 0; do [ $n = 0 ]; done",
    "case x in y | z) ;; x) false | cat ;; esac",
    "f() { false; true; }; f",
    'out=$(false | cat); echo "$out"',
    "cat <<END | false | cat\ntext\nEND",
    "cat <<END | cat\n\"it's $(false)\nEND",
    "while read -r f; do :; done <<END\n$(no-such-lister)\nEND",
    "if false | sed s/a/b/; then echo ok; else exit 1; fi",
    "set -eu; false | cat",
    "set +e; true; set -e; false && true; true",
    "grep x missing | cat",
    "no-such-program | cat",
    'found=$(grep x missing); test -z "$found"',
    'found=$(false | grep x); test -z "$found"',
    "export X=$(false); true",
    "export X=`false`",
    'echo "`false | cat`"',
    "f() { local x=$(false); }; f",
    "a=$(false) b=$(true)",
    'echo "$(false)" | cat',
    "for f in $(no-such-lister); do x=1; done",
    "[ -d . ] && false; true",
    "[ -d . ] && false && true; true",
    "[ -f missing ] && [ -d . ]; true",
    "false | grep -q x && echo found; true",
    "for n in false true; do [ -d . ] && $n; done; true",
    "if false; then [ -d . ] && true; else false; fi; true",
    "echo a >a; diff a /dev/null | head",
    "diff missing /dev/null | wc -l",
    "false & true & wait",
    "false & true & wait 2>/dev/null",
    "false & a=$!; true & b=$!; wait $a $b",
    'false & all=$!; true & all="$all $!"; if ! wait $all; then exit 1; fi',
    "{ false; true; } >log 2>&1 || { cat log; exit 1; }",
    "for n in false true; do $n; done || exit",
    "(false; true) && echo ok || exit 1",
    "{ false; true; } && echo ok || exit 1",
    "true &\nfalse | cat &\nwait\necho done",
    'test -z "$(no-such-formatter -l .)"',
    '[ -z "$(no-such-formatter | sort)" ] || exit 1',
    f"{LOUD % 3} | head -1",
]
UNCHANGED = [
    "seq 100000 | head -1",
    "yes | head -1",
    "cat /dev/zero | head -c 1 | wc -c",
    "while :; do echo x; done | head -1",
    f"{LOUD % 0} | head -1",
    "seq 100000 | grep -q 1",
    "! seq 1000000 | grep -q 1",
    "! seq 3 | grep -q x",
    "! { echo ERROR; false; } | grep -q ERROR",
    "if { echo ERROR; false; } | grep -q ERROR; then exit 4; fi",
    "{ echo ERROR; false; } | grep -q ERROR && exit 4 || true",
    "seq 3 | grep x | wc -l",
    "seq 3 | LC_ALL=C grep -v . | cat",
    "seq 3 | grep x",
    "seq 3 | (cat; exit 5)",
    "false || true\necho next",
    "false | cat || true",
    "{ false; echo on; } || true",
    "false && exit 1\necho next",
    "false && { echo no; exit 1; }; echo next",
    "for n in 1 2; do [ $n = 2 ] && break; echo again; done",
    "false; [ $? = 1 ]",
    "(exit 3); status=$?; echo tidy; exit $status",
    "set +e; false; echo on",
    'count=$(grep -c x /dev/null); test "$count" = 0',
    "set -e; found=$(grep x /dev/null); echo on",
    "[ -f missing ] && echo found; echo next",
    "[ -f missing ] && echo found",
    "set -e; test -d . && echo a | cat && echo b; command -v missing && missing; echo next",
    "[ -f a ] || [ -f b ] && echo found\necho next",
    "for n in 1 2; do [ $n = 1 ] && echo $n; done; echo next",
    "for n in 1 2; do [ $n = 1 ] && echo $n; done",
    "if true; then grep -q x /dev/null && echo found; fi; echo next",
    "echo a >a; diff a /dev/null | wc -l",
    'echo "$(grep -c x /dev/null)" $([ -f missing ] && echo a) $(command -v missing) $(false || true)',
    "(echo $(false)) || true; echo next",
    "export X=$(echo a; echo b) Y=`echo c`; echo $X $Y",
    "sh -c 'false; true'; sh <<END\nfalse | cat\nEND",
    "false & echo on",
    "true & echo on; wait",
    "true & wait $!; true & wait; wait",
    "(true & wait); true & (wait); wait",
    "sleep 9 & kill $!; wait",
    "false & wait || true",
    "sleep 9 & a=$!; true & b=$!; kill $a; wait $a $b",
    "(exit 3) & wait $!",
    "true & wait $none; echo on",
    "{ false; true; } || exit 0; echo on",
    "{ echo a; (exit 3); } >log || { echo tidy; exit 4; }",
    "for n in false true; do $n && break; done || exit 1; echo on",
    "{ true; cat; } <<END || exit 1\ntext\nEND",
    "sh -c 'echo \"$1\" | cat; seq 100000 | head -1' sh a",
    "x=b; sh -c \"echo 'a' $x | cat; echo c\"",
    "echo sh -c 'a | b'",
    'test -z "$(seq 3 | grep x)"',
    'test -z "$(ls missing 2>/dev/null)"',
    'test -n "$(ls missing 2>&1)"',
    'case "$(ls missing 2>&1)" in *missing*) echo yes;; esac',
    'if [ -z "$(ls missing)" ]; then echo none; fi',
    'test -z "$(false; echo found)"',
    "cd /; x=1\npwd; echo $x",
    "echo 'a | b; c' \"d | $(echo ')' | cat); e\" f\\|g `echo h | cat` ${x:-i;j} $((1 | 2)) # k | l",
    "! false | sort -c",
    "cat <<'END'; cat <<TWO\n$(false)\nEND\n\\$(false) \"$(echo a | cat) `echo b` $((1 + 1))\nTWO",
    "cat <<'END' | cat; cat <<-TWO\nfalse | it's\nEND\n\tfalse; (\n\tTWO\necho after",
    "echo a \\\n  b | cat >out 2>&1; cat out",
    "printf 'a\\nb\\n' | while read -r line; do echo $line; done >&2",
    "set -- a b; echo $1 | cat; echo $2",
    "if true; then (echo a) fi; { echo b; } >out; cat out",
    "echo 'unclosed",
    "",
]
ONLY_BASH = [
    "[[ a =~ ^(a|b)$ && 1 < 2 ]]; a=(1 2); ((${#a[@]} == 2)); echo ${a[1]}",
    "for ((i = 0; i < 2; i++)); do echo $i; done | cat",
    "diff <(seq 2 | cat) <(seq 2) &>/dev/null; cat <<<'a|b' | cat",
    "n=0; for f in a b; do ((n++)); done; echo $n",
    "read -r -d '' text <<END\na\nEND\necho $text",
    "function f { echo a; }; f |& cat",
    'echo a >a; echo "$(<a)"; head -1 <(yes); ((0)) && echo no; [[ -f b ]] && echo no; echo next',
    'false | cat; echo "${PIPESTATUS[0]}"',
    "set -o pipefail; seq 3 | grep x | cat",
    "mkdir -p d; cd $_; basename $PWD",
]


@pytest.fixture(params=["bash", "sh"])
def shell(request):
    return shutil.which(request.param) or pytest.skip(f"there is no {request.param}")


def outcome(shell, command, folder):
    done = subprocess.run([shell, "-c", command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize("command", FAILING)
def test_a_failure_that_the_shell_would_hide_fails_the_command(shell, command, tmp_path):
    assert "_harness_" in strict(command)
    assert outcome(shell, strict(command), tmp_path)[0] != 0
    assert outcome(shell, command, tmp_path)[0] == 0


@pytest.mark.parametrize("command", UNCHANGED + ONLY_BASH)
def test_other_commands_keep_their_status_and_their_output(shell, command, tmp_path):
    if command in ONLY_BASH:
        shell = shutil.which("bash") or pytest.skip("there is no bash")
    assert outcome(shell, strict(command), tmp_path) == outcome(shell, command, tmp_path)


@pytest.mark.parametrize(
    "command", ["false; code=$?", "n=$(grep -c x /dev/null); true", "eval 'false; true'"]
)
def test_set_e_keeps_its_whole_effect(shell, command, tmp_path):
    assert outcome(shell, strict(f"set -e\n{command}"), tmp_path)[0] != 0


def test_a_single_command_runs_as_it_is_written():
    assert strict("make test && make lint") == "make test && make lint"
