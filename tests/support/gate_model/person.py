"""The steps that a person takes without the harness: in an editor, with git, and on GitHub."""

from tests.support.gate_model.agents import content_of
from tests.support.gate_model.commands import instruct
from tests.support.gate_model.model import Work
from tests.support.gate_model.steps import number_of, require, verb
from tests.support.gate_model.world import UPSTREAM, files_on_disk


def is_theirs(work):
    return work.external or (work.is_open and work.worktree is not None)


def commit_all(scene, folder):
    scene.world.git("add", "-A", cwd=folder)
    return scene.world.git("commit", "-q", "-m", f"Step {scene.number}", cwd=folder)


def folder_of(scene, work):
    """Return where the person edits this work. Each of their branches has a worktree that git made."""
    return scene.world.folder / work.name if work.external else work.worktree


def change_files(scene, work, add, delete, commit):
    folder = folder_of(scene, work)
    added = [scene.model.new_file(work, scene.number * 10, add)] if add else []
    deleted = [delete] if delete else []
    for file in added:
        (folder / file).write_text(f"{content_of(file)}\n")
    for file in deleted:
        (folder / file).unlink()
    if commit or work.external:
        commit_all(scene, folder)
    work.change(added, deleted)
    work.on_disk = files_on_disk(folder)
    if scene.is_busy(work):
        work.changed_meanwhile |= {*added, *deleted}


def draw_deletion(dice, files, probability):
    return bool(files) and dice.chance(probability, "delete") and dice.recent(sorted(files, key=number_of))


def draw_branch(dice):
    model = dice.scene.model
    lower = dice.chance(0.4) and any(work.external for work in model.works.values())
    lower = lower and dice.work(lambda work: work.external)
    files = model.works[lower].adds if lower else model.files("main")
    return {"on": lower, "add": dice.kind(), "delete": draw_deletion(dice, files, 0.5 if lower else 0.1)}


@verb(7, draw_branch, "branches")
def branch(scene, add, on=None, delete=None):
    """Cut a branch from main or from another branch, and commit to it."""
    lower = on and scene.work(on, even_if_held=True)
    start = scene.world.branch(lower.name if lower else "main")
    require(not delete or delete in start.files)
    work = Work(f"side/b{scene.number}", external=True, branch=f"side/b{scene.number}", base=set(start.files))
    if lower:
        work.stacked_on = lower.adds | lower.stacked_on
        work.deletes, work.adopted = set(lower.deletes), set(lower.adopted)
        work.base |= lower.base
    scene.world.git("worktree", "add", "-q", "-b", work.name, folder_of(scene, work), start.commit.hexsha)
    scene.model.works[work.name] = work
    change_files(scene, work, add, delete, commit=True)


def draw_edit(dice):
    work = dice.scene.model.works[dice.work(is_theirs)]
    delete = draw_deletion(dice, work.on_disk if dice.chance(0.2) else work.on_disk & work.adds, 0.4)
    add = (not delete or dice.chance(0.6)) and dice.kind()
    return {"work": work.name, "add": add, "delete": delete, "commit": dice.chance(0.6)}


@verb(14, draw_edit)
def edit(scene, work, add=None, delete=None, commit=False):
    """Change a branch or an open worktree, also while it is being merged."""
    work = scene.work(work, even_if_held=True)
    require(is_theirs(work) and not work.rebasing and (not delete or delete in work.on_disk))
    change_files(scene, work, add, delete, commit)


@verb(6, lambda dice: {"work": dice.work(is_theirs), "halfway": dice.chance(0.6)}, "rebase")
def rebase(scene, work, halfway=False):
    """Rebase onto the target, or stop after the first commit, or give up a rebase that stopped."""
    work = scene.work(work)
    require(is_theirs(work))
    folder, git = folder_of(scene, work), scene.world.git
    if work.rebasing:
        work.rebasing = not git("rebase", "--abort", cwd=folder)
    elif halfway and not work.external:
        if commit_all(scene, folder):
            work.refusals.clear()
        work.rebasing = not git("rebase", "--force-rebase", "--exec", "false", work.onto, cwd=folder)
        if not work.rebasing:
            read_rebased(scene, work)
    else:
        if commit_all(scene, folder):
            work.refusals.clear()
        if git("rebase", work.onto, cwd=folder):
            read_rebased(scene, work)
        else:
            git("rebase", "--abort", cwd=folder)
    work.on_disk = files_on_disk(folder)


def read_rebased(scene, work):
    """Measure a work from the target's tip again."""
    files, target = files_on_disk(folder_of(scene, work)), scene.model.files(work.onto)
    work.adopted |= files - target - work.adds
    work.stacked_on &= files - target
    work.adds &= files
    work.deletes = (work.deletes - files) | (target - files)
    work.base |= files - work.adds
    work.refusals.clear()
    work.undone = False


@verb(3)
def commit(scene):
    """Commit to main."""
    file = f"f{scene.number * 10}.good"
    (scene.world.project.path / file).write_text(f"{content_of(file)}\n")
    commit_all(scene, scene.world.project.path)
    scene.observe()


def draw_land_by_hand(dice):
    works = dice.scene.model.works.values()
    below = {dice.scene.model.owners[file] for work in works for file in work.stacked_on}
    work = dice.work(lambda work: work in below if below and dice.chance(0.8) else work.branch)
    return {"work": work, "squash": dice.chance(0.75)}


@verb(5, draw_land_by_hand, "by-hand")
def land_by_hand(scene, work, squash=False):
    work, git = scene.work(work), scene.world.git
    require(work.branch and work.onto == "main" and not work.competes_in and scene.world.branch(work.branch))
    require(work.adds - scene.model.files("main"))
    if git("merge", "--squash" if squash else "--no-commit", work.branch):
        git("commit", "-q", "-m", f"Land {work.name}")
    else:
        git("reset", "--hard")
    scene.observe()


@verb(3, lambda dice: {"back": dice.random.randrange(3)}, "by-hand")
def revert(scene, back=0):
    """Revert one of main's latest commits."""
    model, commit = scene.model, scene.model.tips["main"].commit
    for _ in range(back):
        require(commit.parents)
        commit = commit.parents[0]
    require(commit.parents and not commit.message.startswith("Add a library"))
    before = model.files("main")
    if not scene.world.git("revert", "--no-edit", "-m", "1", commit.hexsha):
        scene.world.git("reset", "--hard")
    scene.observe()
    lost = {file for file in before - model.files("main") if model.landing_of(file, "main")}
    for work in model.works.values():
        work.undone |= bool(work.adds) and work.adds <= lost


def exchange_with_remote(scene):
    git = scene.world.git
    if git("pull", "-q", "--no-rebase", "--no-edit"):
        git("push", "-q")
    else:
        git("reset", "--hard")


@verb(12)
def publish(scene):
    """Pull and push main."""
    tips = scene.model.tips
    require(UPSTREAM in tips and tips[UPSTREAM].commit != tips["main"].commit)
    exchange_with_remote(scene)
    scene.observe()


def open_pull_request(scene, number):
    pulls = scene.world.hub.pulls
    require(number <= len(pulls) and pulls[number - 1]["state"] == "open")
    return pulls[number - 1]


def draw_pull_request(dice):
    return {"number": dice.recent([pull["number"] for pull in dice.scene.world.hub.pulls])}


@verb(3, draw_pull_request, "pr")
def merge_on_github(scene, number):
    pull, hub = open_pull_request(scene, number), scene.world.hub
    require(pull["base"] == "main")
    hub.merge(number, squash=True)
    exchange_with_remote(scene)
    scene.observe()


@verb(4, lambda dice: draw_pull_request(dice) | {"kind": dice.kind()}, "pr")
def comment_on_github(scene, number, kind):
    """Ask for more in a task's pull request, which `sync` passes on to its writer."""
    files = scene.model.files(f"origin/{open_pull_request(scene, number)['head']}")
    scene.world.hub.comment(number, "Please add this")
    works = [work for work in scene.model.works.values() if work.own_run and work.adds & files]
    for index, work in enumerate([work for work in works if work.proposed and not scene.is_busy(work)][-2:]):
        instruct(scene, work, kind, index)
