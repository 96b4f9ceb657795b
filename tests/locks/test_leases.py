import asyncio

import pytest

from harness.locks.leases import Holder, Leases


async def test_waiters_are_served_in_order_of_arrival(tmp_path):
    leases, served = Leases(tmp_path, lambda event: None), []

    async def turn(name):
        await leases.take(holder := Holder(name), {"m/"})
        served.append(name)
        await asyncio.sleep(0)
        assert served[-1] == name
        leases.release(holder)

    await asyncio.gather(*map(turn, "abcdefgh"))
    assert served == list("abcdefgh")


async def test_a_waiter_that_is_cancelled_does_not_hold_up_the_line(tmp_path):
    leases, first = Leases(tmp_path, lambda event: None), Holder("first")
    await leases.take(first, {"m/"})
    gone, last = (asyncio.create_task(leases.take(Holder(name), {"m/"})) for name in ("gone", "last"))
    await asyncio.sleep(0)
    gone.cancel()
    leases.release(first)
    assert await last is False


@pytest.mark.parametrize("runs", [1, 3], ids=["one run", "three runs"])
async def test_in_a_circle_of_waiters_only_the_youngest_gives_way(tmp_path, runs):
    tables = [Leases(tmp_path, lambda event: None) for _ in range(runs)]
    holders = [Holder(f"task{age}", born=age) for age in range(3)]
    for age, holder in enumerate(holders):
        await tables[age % runs].take(holder, {f"key{age}"})

    async def want_next(age):
        gave_way = await tables[age % runs].take(holders[age], {f"key{(age + 1) % 3}"})
        assert len(holders[age].held) == 2
        tables[age % runs].release(holders[age])
        return gave_way

    assert await asyncio.gather(*map(want_next, range(3))) == [False, False, True]
