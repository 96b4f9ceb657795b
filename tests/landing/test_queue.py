from hypothesis import given, settings
from hypothesis import strategies as st

from harness.landing import queue as q


class World:
    """A target and its checks, without git. A tree is the set of what is in it."""

    def __init__(self, width, bad=(), clashes=(), fix=None, unmergeable=()):
        self.queue, self.action = q.Queue(width), None
        self.bad, self.clashes, self.fix, self.unmergeable = set(bad), clashes, fix, set(unmergeable)
        self.target = self.tip = ()
        self.passed, self.ends, self.rounds = set(), {}, []

    def green(self, tree):
        red = self.fix is not None and self.fix not in tree
        return not (red or self.bad & set(tree) or any(set(pair) <= set(tree) for pair in self.clashes))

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
                results = {trial: self.green(self.tip + trial) for trial in trials}
                self.passed |= {self.tip + trial for trial in trials if results[trial]}
                return q.Tested(results)
            case q.Land(names) if self.target != self.tip:
                return q.Settled()
            case q.Land(names):
                self.target += names
                assert names and self.target in self.passed
                self.end(names, "merged")
                return q.Landed(names)
            case q.Blame(name, trial):
                assert self.green(self.tip + trial[:-1]) and not self.green(self.tip + trial)
                self.end([name], "blamed")
                return q.Settled((name,))
            case q.FailAll(names):
                assert not self.green(self.tip)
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


def test_good_branches_are_checked_once_as_one_batch():
    world = World(4).drain("abcdefgh")
    assert world.target == tuple("abcdefgh") and len(world.rounds) == 1


def test_one_bad_branch_among_32_is_found_in_few_rounds_and_the_rest_keep_their_order():
    names = [f"b{number}" for number in range(32)]
    for bad in names:
        world = World(4, bad=[bad]).drain(names)
        assert list(world.target) == [name for name in names if name != bad]
        assert world.ends[bad] == "blamed" and len(world.rounds) <= 5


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
    width=st.integers(1, 5),
    order=st.permutations("abcdefghij"),
    script=st.lists(st.sampled_from(["arrive", "arrive", "act", "act", "act", "move"]), max_size=60),
    bad=st.sets(some, max_size=4),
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
