"""What is done before it is needed: spare worktrees, and a landing's check during its review."""

import asyncio

import pytest

from harness.locks.semaphore import PrioritySemaphore
from tests.support.crew import until
from tests.support.pools import pool_for

SETUPS = '"$CREW/setups"'
COUNTED = f'echo "$HARNESS_SLOT" >> {SETUPS}; signal "setup-$(wc -l < {SETUPS} | xargs)"'
LOGGED = 'seen=$(ls t-* | xargs | tr -d " "); echo "$seen" >> "$CREW/checks"; signal "checking-$seen"'
WRITE = 'touch "t-$HARNESS_TASK"'


@pytest.fixture(autouse=True)
def every_check_is_slow(monkeypatch):
    monkeypatch.setattr("harness.parent.ahead.SLOW_CHECK_SECONDS", 0)


def lines(crew, name):
    return (crew.folder / name).read_text().split()


@pytest.mark.parametrize(
    ("tasks", "settings", "setups"),
    [
        ("p", {}, 2),
        ("pq", {}, 5),
        ("pq", {"check_jobs": 1, "jobs": 2}, 5),
        ("p", {"checks": []}, 1),
        ("p", {"check_jobs": 12}, 4),
    ],
)
def test_the_worktrees_for_checks_and_reviews_are_set_up_while_the_writers_work(
    crew, tasks, settings, setups
):
    settings = {"checks": ["true"], **settings}
    crew.hire(f"await setup-{setups}; {WRITE}", setup=[crew.shell(COUNTED)], **settings)
    assert set(crew.run(*tasks).states.values()) == {"merged"}
    assert len(set(lines(crew, "setups"))) == len(lines(crew, "setups")) == setups


def test_a_writer_at_work_gets_its_spare_while_another_still_waits_for_setup(crew):
    setup = f"""{COUNTED}; case $(git branch --show-current) in */q) await written ;; esac"""
    writer = {"p": f"await setup-3; signal written; {WRITE}", "q": WRITE}
    crew.hire(writer, setup=[crew.shell(f"{setup}; await setup-2")], checks=["true"])
    assert crew.run("p", "q").states == {"p": "merged", "q": "merged"}


@pytest.mark.parametrize("size", [0, 1])
def test_no_more_spares_are_set_up_than_the_pool_may_keep(crew, size):
    writer = f'await setup-{2 + size}; cp {SETUPS} "$CREW/seen-$HARNESS_TASK"; signal $HARNESS_TASK; '
    writer += f"await p; await q; {WRITE}"
    crew.hire(writer, setup=[crew.shell(COUNTED)], checks=["true"], pool_size=size)
    crew.run("p", "q")
    assert len(lines(crew, "seen-p")) == len(lines(crew, "seen-q")) == 2 + size


def test_a_check_waits_for_the_spare_that_is_being_set_up_and_starts_no_other(crew):
    setup = f"{COUNTED}; if [ -e $CREW/gate-setup-2 ]; then await go; fi"
    crew.hire(f"await setup-2; {WRITE}", setup=[crew.shell(setup)], checks=["true"])
    assert crew.run("p", on_event=crew.on("checking", "p", "go")).states == {"p": "merged"}
    assert len(lines(crew, "setups")) == 2


def test_a_spare_whose_setup_fails_fails_no_task(crew):
    setup = f"{COUNTED}; [ $(wc -l < {SETUPS}) != 2 ]"
    crew.hire(f"await setup-2; {WRITE}", setup=[crew.shell(setup)], checks=["true"])
    assert crew.run("p").states == {"p": "merged"}


def test_a_run_does_not_wait_for_a_spare_that_it_no_longer_needs(crew):
    setup = f"{COUNTED}; if [ -e $CREW/gate-setup-2 ]; then await never || :; signal waited; fi"
    writer = 'await setup-2; result \'{"status": "failed"}\''
    crew.hire(writer, setup=[crew.shell(setup)], teardown=[crew.shell("signal undone")], checks=["true"])
    assert crew.run("p").states == {"p": "failed"}
    assert (crew.folder / "gate-undone").exists() and not (crew.folder / "gate-waited").exists()


@pytest.mark.parametrize("change", [WRITE, "echo v2 > uv.lock"])
def test_a_spare_serves_once_where_there_is_a_teardown_which_finds_what_setup_made(project, crew, change):
    project.commit({".gitignore": "deps\n", "uv.lock": "v1"})
    crew.hire(
        f"await setup-2; {change}",
        setup=[crew.shell(f"echo $HARNESS_SLOT > deps; {COUNTED}")],
        teardown=[crew.shell('cat deps >> "$CREW/teardowns"')],
        checks=["true"],
    )
    assert crew.run("p", no_review=True).states == {"p": "merged"}
    assert len(lines(crew, "setups")) == (2 if change == WRITE else 3)
    assert sorted(lines(crew, "teardowns")) == sorted(lines(crew, "setups"))


async def test_a_spare_that_nobody_used_is_torn_down_with_the_command(project, tmp_path):
    project.commit({".gitignore": "deps\n"})
    log = tmp_path / "log"
    settings = {"setup": ["echo down > deps"], "teardown": [f"cat deps >> {log}"]}
    async with pool_for(project, **settings) as pool, pool.throwaway(project.head) as worktree:
        pool.prepare(worktree, 2)
        await asyncio.to_thread(until, lambda: list(pool.records.trees.glob(".idle/*")))
        assert not log.exists()
    assert log.read_text().split() == ["down", "down"]


async def test_a_check_takes_the_worktree_that_comes_back_before_a_new_one_is_set_up(project, tmp_path):
    setup = f"mkdir {tmp_path}/first || {{ touch {tmp_path}/second; exec sleep 600; }}"

    async def second_check():
        async with pool.throwaway(project.head) as worktree:
            return worktree.files.record.name

    async with pool_for(project, setup=[setup]) as pool:
        async with pool.throwaway(project.head) as first:
            pool.prepare(first, 1)
            name, second = first.files.record.name, asyncio.create_task(second_check())
            await asyncio.to_thread(until, (tmp_path / "second").exists)
        assert await asyncio.wait_for(second, 60) == name


def test_no_spare_is_set_up_where_every_change_needs_a_setup_of_its_own(crew):
    crew.hire(f"sleep 0.5; {WRITE}", setup=[crew.shell(COUNTED)], checks=["true"], setup_inputs=["*"])
    assert crew.run("p").states == {"p": "merged"}
    assert len(lines(crew, "setups")) == 2


def hire_two(crew, check="true", p="approve", q="approve", **settings):
    """p's review begins before q's, and neither ends before the two have been checked together."""
    crew.hire(
        {"p": WRITE, "q": f"await reviewing-p; {WRITE}", "*": f"await checking-t-pt-q; {WRITE}"},
        reviewer={"p": f"signal reviewing-p; await checking-t-pt-q; {p}", "q": f"await checking-t-pt-q; {q}"},
        checks=[crew.shell(f"{LOGGED}; {check}")],
        **{"max_rework": 0, **settings},
    )


def test_the_landings_check_runs_during_the_review_and_is_not_run_again(crew):
    hire_two(crew, q="await landed; approve")
    tasks = crew.run("p", "q", on_event=crew.on("Landed", "p", "landed"))
    assert tasks.states == {"p": "merged", "q": "merged"}
    assert lines(crew, "checks") == ["t-p", "t-q", "t-pt-q"]


def test_a_pass_on_a_wrong_guess_lands_nothing(project, crew):
    needs_p_once_main_has_moved = "[ ! -e t-q ] || [ ! -e moved ] || [ -e t-p ]"
    move = crew.on("reviewing", "p", lambda: project.commit({"moved": ""}))
    go = crew.on("TaskEnded", "p", "ended")
    crew.hire(
        {"p": f"await started; {WRITE}", "q": f"signal started; await reviewing-p; {WRITE}"},
        reviewer={"p": "signal reviewing-p; await checking-t-pt-q; reject No", "q": "await ended; approve"},
        checks=[crew.shell(f"{LOGGED}; {needs_p_once_main_has_moved}")],
        max_rework=0,
    )
    tasks = crew.run("p", "q", on_event=lambda event: (move(event), go(event)))
    assert tasks.states == {"p": "rejected", "q": "failed"}
    assert not (project.path / "t-q").exists()


def test_a_failure_on_a_wrong_guess_blames_nobody(crew):
    hire_two(crew, "[ $seen != t-pt-q ]", p="reject No", q="await ended; approve")
    tasks = crew.run("p", "q", on_event=crew.on("TaskEnded", "p", "ended"))
    assert tasks.states == {"p": "rejected", "q": "merged"}


@pytest.mark.slow
def test_a_guess_gives_its_place_to_a_check_that_is_needed(crew):
    holds_its_place = "[ $seen != t-pt-q ] || await checking-t-r"
    hire_two(
        crew, holds_its_place, p="await checking-t-r; approve", q="await checking-t-r; approve", check_jobs=1
    )
    assert set(crew.run("p", "q", "r").states.values()) == {"merged"}


def test_a_branch_from_elsewhere_runs_nothing_before_it_is_approved(project, crew):
    crew.hire(reviewer="sleep 0.5; reject No", checks=[crew.shell("signal ran")])
    project.branch("theirs", {"c.txt": "c"})
    assert crew.merge("theirs").states == {"theirs": "rejected"}
    assert not (crew.folder / "gate-ran").exists()


async def test_a_place_is_not_spare_while_another_command_waits_for_it(tmp_path):
    ours, theirs = PrioritySemaphore(1, tmp_path), PrioritySemaphore(1, tmp_path)
    place = ours.take_spare()
    assert place == 0 and not ours.in_demand()
    waiting = asyncio.create_task(theirs.acquire((0, 0)))
    await asyncio.sleep(0)
    assert ours.in_demand()
    ours.release(place)
    assert ours.take_spare() is None
    assert await waiting == 0
