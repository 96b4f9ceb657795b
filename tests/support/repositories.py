"""Kinds of repository, each made from a plain one."""

from tests.support.project import Project


def clone(project, *options):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *options, project.path.as_uri(), path := project.path.with_name("clone"))
    return Project(path)


def bare(project):
    clone(project, "--bare").git("worktree", "add", "../linked", "main")
    return Project(project.path.with_name("linked"))


def sparse(project):
    (copy := clone(project, "--filter=blob:none", "--sparse")).git("sparse-checkout", "set", "--sparse-index")
    return copy


def unusual(project):
    for setting in (
        *("core.autocrlf true", "core.safecrlf true", "core.ignoreStat true", "core.splitIndex true"),
        *(
            "core.untrackedCache true",
            "status.showUntrackedFiles no",
            "status.branch true",
            "index.version 4",
        ),
        *(
            "merge.ff false",
            "merge.autoStash true",
            "branch.main.mergeOptions --squash",
            "diff.noprefix true",
        ),
        *("log.decorate full", "core.logAllRefUpdates false", "grep.patternType fixed", "diff.relative true"),
        *("diff.external false", "branch.autoSetupMerge always", "color.ui always"),
    ):
        project.git("config", *setting.split())
    return project


KINDS = {
    "bare": lambda project: clone(project, "--bare"),
    "linked to a bare one": bare,
    "shallow, with no user.name": lambda project: clone(project, "--depth=1"),
    "partial and sparse": sparse,
    "sha256": lambda project: Project.create(project.path.with_name("new"), "--object-format=sha256"),
    "odd path": lambda project: Project.create(project.path.with_name("-a \"b' ü $(c) \\ *:")),
    "unusual settings": unusual,
}
