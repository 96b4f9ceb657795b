"""Where a child process runs, and what it may do there."""

from pathlib import Path

from harness.core.model import Model


class StateFolder(Model):
    """The folder in which an agent's program keeps its login, and how to give it another."""

    path: Path
    variable: str
    names_parent: bool = False
    """Whether the environment variable names the folder above this one."""
    others: list[Path] = []
    """Files that the program looks for in that folder once the variable is set."""


class Checkout(Model):
    """A checkout of the user's, and the paths in it that git does not track. A whole folder is one path."""

    root: Path
    untracked: list[str]


class Sandbox(Model):
    """What a child may do. It reads all but logins, and writes only temporary files, caches and these."""

    writable: list[Path] = []
    protected: list[Path] = []
    """Read-only even inside a writable folder, and visible even under the temporary folder. Where a
    protected and a writable path hold each other, the deeper one wins."""
    replaced: dict[Path, Path] = {}
    """`.git` files in whose place the child reads another."""
    checkouts: list[Checkout] = []
    """Set for a check, which must not read the tracked files there."""
    state: StateFolder | None = None
    """A writable folder with protected entries, beside which the child must be able to create files."""
    own_caches: Path | None = None
    """Where the worktree's private caches go, if the user's cannot be overlaid."""
    cache_layer: Path | None = None
    """What the worktree's `install` and `setup` wrote to private caches. Only they add to this folder."""
    network: bool = True
    strict: bool = False
    """For code that nobody has approved.

    It has no network, whatever `network` says, cannot read the usual files, environment variables and sockets
    of keys and logins, and cannot write the package caches.
    """
    own_logins: list[Path] | None = None
    """Set for an agent's own program, which keeps these and the network even when strict."""
    keeps_logins: bool = False
    """For `install`, `setup` and `teardown`, which may use all of the user's logins and download caches."""
    fills_caches: bool = False
    """For `install` and `setup` on landed code, which may also write the rest of the user's caches."""
    hidden: list[Path] = []
    """Files that hold a login, beside those in the usual places."""
    variables: dict[str, str] = {}
    """What git needs to work without those."""
    other_logins: list[Path] = []
    """Files that look like the login of a tool which no list names."""
    readable: list[str] = []
    """The paths and `$VARIABLES` of logins that it may use all the same, unless it is strict."""


class ProcessSpec(Model):
    """How a child process runs: its folder, environment and sandbox. An envelope holds one as its `site`."""

    path: Path
    git_dir: Path | None = None
    """The worktree's own git folder. The `.git` file is never trusted for this."""
    env: dict[str, str] = {}
    """Environment variables on top of the user's own."""
    command_env: dict[str, str] = {}
    """Further environment variables for commands, but not for an agent's own program.

    They redirect paths from a checkout to the worktree. A writer has most of them in `env` too; a reviewer
    must not.
    """
    secrets: list[str] = []
    """Names of further environment variables that hold model keys, beside the well-known ones."""
    sandbox: Sandbox | None = None
    run: str = ""
    """Marks every child, so that those of a dead run can be found."""
