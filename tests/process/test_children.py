import asyncio
import os
import shlex
import subprocess
import sys
import threading
import tracemalloc

import psutil
import pytest

from harness.core.errors import AgentError
from harness.process import children, marks
from harness.process.children import OUTPUT_LIMIT, end_strays, execute, kill_all, spawn
from harness.process.output import LINE_LIMIT
from tests.support.processes import appears

HARNESS = """
import asyncio, sys
from harness.core.process_spec import ProcessSpec
from harness.process.children import execute
asyncio.run(execute(sys.argv[2], ProcessSpec(path=".", run=sys.argv[1]), timeout=120))
"""


async def test_a_command_gives_its_status_and_both_outputs_in_order(process_spec):
    done = await execute("echo one; echo two >&2; printf 'caf\\351'; cat; exit 3", process_spec, timeout=60)
    assert (done.status, done.output) == (3, "one\ntwo\ncaf\ufffd")


async def test_the_words_of_a_list_never_meet_a_shell(process_spec):
    done = await execute(["printf", "%s|", "$HOME; x", "--help", ""], process_spec, timeout=60)
    assert done.output == "$HOME; x|--help||"


async def test_a_child_has_a_session_of_its_own(plain):
    done = await execute([sys.executable, "-ISc", "import os; print(os.getsid(0))"], plain, timeout=60)
    assert int(done.output) != os.getsid(0)


@pytest.mark.parametrize("traits", [(), ("detached",)])
async def test_nothing_outlives_a_command_that_exits(process_spec, sleepers, traits):
    done = await execute(f"{sleepers.command(*traits)} && echo done", process_spec, timeout=60)
    assert (done.status, done.output, sleepers.alive()) == (0, "done\n", [])


@pytest.mark.real
async def test_a_detached_process_is_found_without_its_environment(process_spec, sleepers, need):
    need("prlimit")
    done = await execute(f"env -i {sleepers.command('detached')}", process_spec, timeout=60)
    assert (done.status, sleepers.alive()) == (0, [])


async def test_children_are_ended_on_a_system_without_pidfd_or_prlimit(plain, sleepers, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.setattr(marks, "find_prlimit", lambda: None)
    done = await execute(f"{sleepers.command('detached')} && exit 4", plain, timeout=60)
    assert (done.status, sleepers.alive()) == (4, [])


async def test_a_process_that_escaped_cannot_hang_us_with_the_pipe(plain, sleepers, monkeypatch):
    monkeypatch.setattr(marks, "find_prlimit", lambda: None)
    done = await execute(f"env -i {sleepers.command('detached')}; echo done", plain, timeout=60)
    assert (done.status, done.output) == (0, "done\n")
    assert sleepers.alive()


async def test_a_command_that_times_out_has_no_status(process_spec):
    assert (await execute("sleep 120", process_spec, timeout=0.001)).status is None


async def test_a_child_may_clean_up_before_it_is_killed(process_spec):
    # With one `wait`, the shell could end by itself if its child got the signal first.
    script = "trap 'sleep 0.05 && touch cleaned; exit' TERM; while :; do sleep 120 & echo ready; wait; done"
    async with spawn(["sh", "-c", script], process_spec) as child:
        await child.stdout.readline()
    assert (process_spec.path / "cleaned").exists()


async def test_repeated_cancellation_still_ends_a_process_that_ignores_sigterm(
    process_spec, sleepers, monkeypatch
):
    monkeypatch.setattr(marks, "GRACE", 0.1)
    command = f"{sleepers.command('detached', 'stubborn')}; touch ready; sleep 120"
    task = asyncio.create_task(execute(command, process_spec, timeout=60))
    await appears(process_spec.path / "ready")
    assert sleepers.alive()
    while task.cancel():
        await asyncio.sleep(0.002)
    assert task.cancelled() and not sleepers.alive()


async def test_cancellation_at_any_moment_leaves_no_process_or_descriptor(process_spec):
    us = psutil.Process()
    before = us.num_fds(), us.children()
    for turns in range(10):
        task = asyncio.create_task(execute("sleep 120", process_spec, timeout=60))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert (us.num_fds(), us.children()) == before
    assert end_strays(process_spec.run) == 0


def test_a_loop_that_shuts_down_ends_its_children(plain, sleepers):
    async def abandon():
        command = f"{sleepers.command('detached')}; touch ready; sleep 120"
        task = asyncio.create_task(execute(command, plain, timeout=60))
        await appears(plain.path / "ready")
        return task

    assert asyncio.run(abandon()).cancelled()
    assert not sleepers.alive()


async def test_one_commands_end_spares_another_of_the_same_run(plain, sleepers):
    async with spawn(["sh", "-c", f"{sleepers.command('detached')}; echo; cat"], plain) as child:
        await child.stdout.readline()
        await execute("true", plain, timeout=60)
        assert sleepers.alive()


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="needs pidfd")
async def test_a_child_takes_no_thread(plain):
    before = set(threading.enumerate())
    async with spawn(["cat"], plain):
        assert set(threading.enumerate()) <= before


async def test_a_child_that_does_not_read_cannot_block_us(plain):
    async with spawn(["sh", "-c", "echo out; echo err >&2; exit 5"], plain) as child:
        await child.send("x" * 2**22)
        assert [line async for line in child.lines()] == ["out"]
        assert (await child.wait(), child.stderr) == (5, "err\n")


async def test_a_child_can_be_talked_to(process_spec):
    async with spawn(["cat"], process_spec) as child:
        child.stdin.write(b"hello\n")
        await child.stdin.drain()
        assert await child.stdout.readline() == b"hello\n"
        await child.send("a\n\nb")
        assert [line async for line in child.lines()] == ["a", "", "b"]


@pytest.mark.slow
async def test_a_flood_of_output_does_not_grow_the_parent(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(children, "SPILL_LIMIT", 2**20)
    flood, spill = "echo first; head -c 200000000 /dev/zero; echo; echo last", tmp_path / "new" / "spill"
    tracemalloc.start()
    try:
        done = await execute(flood, plain, timeout=120, spill=spill)
        async with spawn(["sh", "-c", f"{flood}; ({flood}) >&2"], plain) as child:
            sizes = [len(line) async for line in child.lines()]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * LINE_LIMIT
    assert done.output.startswith("first\n") and done.output.endswith("last\n")
    assert "bytes left out" in done.output and len(done.output) < OUTPUT_LIMIT + 100
    assert spill.stat().st_size == 2**20
    assert sizes == [5, pytest.approx(LINE_LIMIT, abs=100), 4]
    assert child.stderr.endswith("last\n")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["no-such-program"], "not found on PATH"),
        (["./missing"], "was not found"),
        (["./text"], "not an executable"),
        (["echo --headless"], "each word"),
        (["echo", "a\0b"], "null byte"),
    ],
)
async def test_a_program_that_cannot_start_names_the_cause(process_spec, argv, cause):
    (process_spec.path / "text").touch()
    with pytest.raises(AgentError, match=cause):
        await execute(argv, process_spec, timeout=60)


async def test_a_missing_folder_is_never_replaced_by_another(process_spec):
    process_spec.path.rmdir()
    with pytest.raises(AgentError, match="is gone"):
        await execute("pwd", process_spec, timeout=60)


async def test_kill_all_ends_every_child_and_what_it_started(process_spec, sleepers):
    script = f"trap '' TERM; {sleepers.command('detached', 'stubborn')}; echo; cat"
    async with spawn(["sh", "-c", script], process_spec) as child:
        await child.stdout.readline()
        kill_all()
        while sleepers.alive():  # The loop is blocked, so nothing else can be ending them.
            pass
        assert await child.wait() != 0


async def test_the_strays_of_a_killed_run_are_found_by_its_name_alone(plain, sleepers):
    command = f"{sleepers.command('detached')}; touch ready; exec sleep 120"
    with subprocess.Popen([sys.executable, "-c", HARNESS, plain.run, command], cwd=plain.path) as parent:
        await appears(plain.path / "ready")
        parent.kill()
    assert (end_strays(plain.run[:-1]), end_strays("")) == (0, 0)
    assert sleepers.alive()
    assert end_strays(plain.run) >= 2
    assert not sleepers.alive()


async def test_the_strays_of_a_nested_run_end_with_the_outer_command(plain, sleepers):
    inner = f"{sleepers.command('detached')} && touch started && kill -9 $PPID"
    await execute(shlex.join([sys.executable, "-c", HARNESS, "inner", inner]), plain, timeout=60)
    assert (plain.path / "started").exists() and not sleepers.alive()
