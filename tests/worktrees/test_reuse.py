"""One walk clears a worktree for its next user."""

import pytest

from tests.support.pools import inside, pool_for


@pytest.mark.parametrize(
    "leaves",
    [
        "mkdir -p new/deep; touch new/deep/f d/stray ignored.log; git add new",
        "git rm -q --cached d/f; rm a.txt; mkdir a.txt; touch a.txt/f",
        "rm -r d; ln -s .. d",
        "git init -q n; git -C n -c user.name=T -c user.email=t@t commit -q --allow-empty -m N; git add n",
        "mkdir later; touch later/f later/stray",
    ],
)
async def test_a_reused_worktree_has_only_the_files_of_its_commit(project, tmp_path, monkeypatch, leaves):
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    first = project.commit({"d/f": "f\n", ".gitignore": "*.log\n"})
    project.commit({"later/f": "later\n"})
    async with pool_for(project) as pool:
        async with pool.throwaway(first) as used:
            inside(used).shell(leaves)
        async with pool.throwaway(project.head) as again:
            assert again.path == used.path and "--others" not in trace.read_text()
            found = {str(path.relative_to(again.path)) for path in again.path.rglob("*")}
            assert found == {".git", "d", "later", *project.git("ls-files").split()}
            assert not inside(again).git("status", "--porcelain")
