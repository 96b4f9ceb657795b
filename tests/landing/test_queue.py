import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.landing import queue as q


class World:
    """A target and its checks, without git. A tree is the set of what is in it."""

    def __init__(self, width, bad=(), clashes=(), needs=(), fix=None, unmergeable=(), chance=None):
        """`chance` gets a run's number and tree, and returns True or False to overrule the checks."""
        self.queue, self.action = q.Queue(width), None
        self.bad, self.clashes, self.fix, self.unmergeable = set(bad), clashes, fix, set(unmergeable)
        self.needs, self.chance = needs, chance or (lambda number, tree: None)
        self.seen, self.told = [], set()
        self.target = self.tip = ()
        self.passed, self.failed, self.ends, self.rounds = set(), set(), {}, []

    @property
    def runs(self):
        return sum(map(len, self.rounds))

    def green(self, tree):
        red = self.fix is not None and self.fix not in tree
        clash = any(set(pair) <= set(tree) for pair in self.clashes)
        lack = any(one in tree and needed not in tree for one, needed in self.needs)
        return not (red or clash or lack or self.bad & set(tree))

    def check(self, tree):
        overruled = self.chance(len(self.seen), tree)
        self.seen.append((tree, self.green(tree) if overruled is None else overruled))
        return self.seen[-1][1]

    def feed(self, event):
        self.queue, action = q.step(self.queue, event)
        assert not (action and self.action), "two actions at once"
        self.action = self.action or action

    def end(self, names, how):
        assert not set(names) & set(self.ends), "it ended twice"
        self.ends |= dict.fromkeys(names, how)

    def act(self):
        action, self.action = self.action, None
        self.feed(self.do(action))

    def do(self, action):
        match action:
            case q.Stack(names):
                self.tip = self.target
                bounced = tuple(name for name in names if name in self.unmergeable)
                self.end(bounced, "conflict")
                return q.Stacked(tuple(name for name in names if name not in bounced), bounced)
            case q.Test(trials):
                assert 0 < len(trials) <= self.queue.width
                self.rounds.append(trials)
                results = {trial: self.check(self.tip + trial) for trial in trials}
                self.passed |= {self.tip + trial for trial in trials if results[trial]}
                self.failed |= {self.tip + trial for trial in trials if not results[trial]}
                return q.Tested(results)
            case q.Land(names, trial) if self.target + names != self.tip + trial:
                assert any(name.startswith("user") for name in self.target[len(self.tip) :])
                return q.Settled()
            case q.Land(names, _, despite):
                self.told |= set(despite or ())
                self.target += names
                assert names and self.target in self.passed
                self.end(names, "merged")
                return q.Landed(names)
            case q.Blame(name, trial):
                assert trial[-1] == name and set(trial[:-1]) <= set(self.target)
                assert self.tip + trial[:-1] in self.passed and self.tip + trial in self.failed
                assert sum(tree[-1:] == (name,) and not passed for tree, passed in self.seen) >= 2
                self.end([name], "blamed")
                return q.Blamed(name)
            case q.FailAll(names):
                assert self.seen.count((self.tip, False)) >= 2
                self.end(names, "excused")
                return q.Settled(names)

    def drain(self, names=""):
        if names:
            self.feed(q.Arrived(tuple(names)))
        for _ in range(5000):
            if not self.action:
                return self
            self.act()
        raise AssertionError("the queue never ended")


def numbered(count):
    return [f"b{number}" for number in range(count)]


def test_good_branches_are_checked_once_as_one_batch():
    world = World(4).drain("abcdefgh")
    assert world.target == tuple("abcdefgh") and world.runs == 1


def test_one_bad_branch_among_32_is_found_in_few_rounds_and_the_rest_keep_their_order():
    names = numbered(32)
    for bad in names:
        world = World(4, bad=[bad]).drain(names)
        assert list(world.target) == [name for name in names if name != bad]
        assert world.ends[bad] == "blamed" and len(world.rounds) <= 5


@pytest.mark.parametrize("first", [0, 1])
def test_every_second_one_bad_costs_under_two_runs_each(first):
    names = numbered(20)
    world = World(4, bad=names[first::2]).drain(names)
    assert list(world.target) == names[1 - first :: 2]
    assert world.runs < 40


@pytest.mark.parametrize("bad", ["hqrftndieg", "osntblmikq", "qnjlrcmtsi", "fnsjprdmhi"])
def test_a_few_good_ones_in_a_row_among_many_bad_ones_cost_no_further_run_for_each_culprit(bad):
    world = World(4, bad=bad).drain("abcdefghijklmnopqrst")
    not_seen_alone = [name for name in bad if ((name,), False) not in world.seen]  # Its report needs that.
    assert len(world.target) == 10 and world.runs + len(not_seen_alone) <= 40


def test_many_clashes_with_one_branch_are_found_several_at_a_time():
    names = numbered(40)
    world = World(4, clashes=[(names[0], name) for name in names[1:]]).drain(names)
    assert world.target == (names[0],)
    assert world.runs < 100 and len(world.rounds) < 30  # Each of the 39 must fail twice.


def test_after_a_bad_round_all_culprits_of_the_next_are_found_at_once():
    world = World(20, bad="bdkmp").drain("abcdef")
    before = len(world.rounds)
    assert world.drain("ijklmnopq").target == tuple("acefijlnoq")
    assert len(world.rounds) - before == 2


def test_after_a_good_round_a_good_batch_costs_one_run_again():
    world = World(20, bad="bd").drain("abcdef").drain("ghi")
    before = world.runs
    assert world.drain("jklmn").runs - before == 1


@pytest.mark.parametrize(("bad", "batch"), [("b", "de"), ("ac", "bcde")])
def test_what_arrives_during_the_search_for_a_culprit_shares_a_run_with_what_is_left(bad, batch):
    world = World(4, bad=bad)
    world.feed(q.Arrived(tuple("abc")))
    world.act()
    assert (tuple(batch),) in world.drain("de").rounds


def test_branches_that_fail_alone_land_after_those_that_they_need():
    world = World(20, bad="bdk", needs=["ji", "lj"]).drain("abcdef").drain("ijklm")
    assert world.target == tuple("acefimjl")


def test_of_two_that_clash_the_later_is_blamed():
    assert World(2, clashes=["bd"]).drain("abcde").target == tuple("abce")


def test_nobody_is_blamed_for_a_red_target():
    assert set(World(4, fix="z").drain("abc").ends.values()) == {"excused"}


def test_a_fix_for_a_red_target_lands_even_behind_a_bad_branch():
    world = World(2, bad="a", fix="c").drain("abcd")
    assert world.target == tuple("cbd") and world.ends["a"] == "blamed"


some = st.sampled_from("abcdefghij")


@settings(max_examples=400)
@given(
    width=st.integers(1, 12),
    order=st.permutations("abcdefghij"),
    script=st.lists(st.sampled_from(["arrive", "arrive", "act", "act", "act", "move"]), max_size=60),
    bad=st.sets(some, max_size=7),
    needs=st.lists(st.tuples(some, some), max_size=3),
    clashes=st.lists(st.tuples(some, some), max_size=3),
    fix=st.none() | some,
    unmergeable=st.sets(some, max_size=2),
)
def test_the_target_only_moves_to_a_tree_that_passed_and_every_branch_ends(width, order, script, **faults):
    world, pending = World(width, **faults), list(order)
    for number, happening in enumerate(script):
        if happening == "arrive" and pending:
            world.feed(q.Arrived((pending.pop(),)))
        elif happening == "move":
            world.target += (f"user-{number}",)
        elif world.action:
            world.act()
    assert set(world.drain(pending).ends) == set(order) and not world.queue.waiting


@settings(max_examples=300)
@given(
    width=st.integers(1, 12),
    split=st.integers(0, 10),
    bad=st.sets(some),
    needs=st.lists(st.tuples(some, some).map(lambda pair: sorted(pair, reverse=True)), max_size=4),
)
def test_what_would_pass_when_each_is_checked_in_turn_is_what_lands(width, split, **faults):
    names, world = "abcdefghij", World(width, **faults)
    in_turn = ()
    for name in names:
        if world.green((*in_turn, name)):
            in_turn += (name,)
    assert set(world.drain(names[:split]).drain(names[split:]).target) == set(in_turn)


def test_a_check_that_fails_once_blames_nobody_keeps_the_order_and_is_reported():
    world = World(4, chance=lambda number, tree: False if number == 0 else None).drain("abcd")
    assert world.target == tuple("abcd") and world.told
    assert [passed for tree, passed in world.seen if tree == world.target] == [False, True, True]


def test_a_pass_between_two_failures_lands_nothing():
    world = World(4, bad="b", chance=lambda number, tree: True if number == 4 else None).drain("ab")
    assert (tuple("ab"), True) in world.seen and world.ends == {"a": "merged", "b": "blamed"}


def test_a_target_that_fails_once_is_not_called_red():
    world = World(4, bad="a", chance=lambda number, tree: False if number == 1 else None).drain("a")
    assert world.seen[1] == ((), False) and world.ends == {"a": "blamed"}


def test_several_clashing_pairs_are_found_in_the_same_step():
    world = World(4, clashes=["ae", "bg", "ch", "di"]).drain("abcdefghijklmn")
    assert world.target == tuple("abcdfjklmn")
    assert any({"g", "h", "i"} <= {trial[-1] for trial in trials if trial} for trials in world.rounds)


def test_clashes_behind_a_bad_branch_are_looked_for_before_all_the_rest_are_tested_alone():
    world = World(4, bad="cj", clashes=["be", "hl", "di"]).drain("abcdefghijklmn")
    assert world.target == tuple("abdfghkmn") and world.runs <= 35


def mixed(seed):
    """Return a width, some branches, and which of them are bad or clash."""
    dice = random.Random(seed)
    names = numbered(dice.randint(1, 14))
    bad = [name for name in names if dice.random() < 0.2]
    clashes = [dice.sample(names, 2) for _ in range(dice.randint(0, len(names) // 3))]
    return dice.choice([1, 2, 4, 8]), names, {"bad": bad, "clashes": clashes}


def test_whichever_run_fails_by_chance_only_a_real_culprit_is_blamed():
    for seed in range(20):
        width, names, faults = mixed(seed)
        for unlucky in range(World(width, **faults).drain(names).runs):
            world = World(width, **faults, chance=lambda number, _, n=unlucky: False if number == n else None)
            ends = world.drain(names).ends
            assert world.green(world.target) and set(ends) == set(names), (seed, unlucky)
            for name in set(names) - set(world.target):
                assert ends[name] == "blamed" and not world.green((*world.target, name)), (seed, unlucky)


def test_a_branch_that_fails_most_of_the_time_never_lands_on_one_pass_after_it_was_seen_to_fail():
    outcomes = Counter()
    for seed in range(400):
        dice, (width, names, _) = random.Random(seed), mixed(seed)
        shaky = dice.choice(names)
        world = World(width, chance=lambda _, tree, s=shaky, d=dice: s not in tree or d.random() < 0.3)
        runs = [passed for tree, passed in world.drain(names).seen if shaky in tree]
        if shaky in world.target and not all(runs):
            assert runs.count(True) >= 2, seed
            assert shaky in world.told or "blamed" in world.ends.values(), seed
        outcomes[world.ends[shaky], all(runs)] += 1
    assert outcomes["blamed", False] > outcomes["merged", False] > 0


def test_the_queue_ends_when_every_run_is_a_toss_of_a_coin():
    for seed in range(300):
        dice, (width, names, _) = random.Random(seed), mixed(seed)
        world = World(width, chance=lambda *_, d=dice: d.random() < 0.5).drain(names)
        assert set(world.ends) == set(names) and world.runs <= 15 * len(names), seed
