"""An agent cannot leave settings behind for the user's next session, even where the file is a link."""

import os

import pytest


@pytest.mark.real
@pytest.mark.parametrize("replace", ["rm {0}; echo planted > {0}", "ln -sfn /dev/null {0}", "rm {0}"])
def test_a_settings_symlink_that_the_agent_replaced_is_put_back(project, crew, home, need, replace):
    need("bwrap")
    (own := home / "dotfiles.json").write_text("{}\n")
    (home / ".claude").mkdir()
    (link := home / ".claude/settings.json").symlink_to(own)
    tried = home / ".claude/tried"
    (home / "bin").mkdir()
    (claude := home / "bin/claude").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || {{ {replace.format(link)}; : > {tried}; exit 1; }}\n'
    )
    claude.chmod(0o755)
    crew.hire(backend="claude", sandbox="required", max_rework=0)
    path = f"{home}/bin{os.pathsep}{os.environ['PATH']}"
    project.start("run", "x", "--no-review", env={"PATH": path}).communicate()
    assert tried.exists() and link.is_symlink() and link.resolve() == own.resolve()
