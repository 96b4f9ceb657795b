"""Changing the files, the index and HEAD of a worktree of ours. All calls block."""

from collections.abc import Sequence
from contextlib import suppress

from harness.core.patterns import matches
from harness.repo.snapshot import Index
from harness.repo.submodules import fill_submodules
from harness.repo.worktrees import erase
from harness.workspace.contents import Contents
from harness.workspace.products import children, stamp


class Checkout(Contents):
    def switch(self, *target: str) -> None:
        """`git checkout` a commit or a branch, over whatever is there."""
        self.linked.clear_state()
        index, attributes = self._own_index(), stamp(self.path / ".gitattributes")
        used = index.file.exists()
        index("checkout", "-q", "-f", *target, "--")
        if used and attributes != stamp(self.path / ".gitattributes"):
            index.file.unlink()  # Git would not write the files again whose filter or line endings changed.
            index("checkout", "-q", "-f")
        self._seal()
        before, self.record.submodules = self.record.submodules, fill_submodules(self.git, self.repo.root)
        for path in before.keys() - self.record.submodules.keys():
            if self._is_folder(path):
                erase(self.path / path / ".git")

    def sweep(self, keep: Sequence[str]) -> None:
        """Remove all that is untracked, except what setup made and the ignored files that `keep` names."""
        for path in self.untracked():
            self._sweep(path, keep)
        for path in self.listed("ls-files", "--others", "--exclude-standard") if keep else []:
            self._sweep(path, ())

    def parents(self) -> list[str]:
        """Of the next commit: HEAD, unless the agent took that to another line of work, and a merge's."""
        head = self.linked.head()
        tip = head.commit or self.record.base
        if self.record.branch and head.branch != self.record.branch:
            ours = self.repo.resolve(f"refs/heads/{self.record.branch}") or self.record.base
            if not self.repo.contains(tip, ours):
                self.save(self.repo.tree(tip))
                tip = ours
        return [tip, *self.linked.merging()]

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        """Commit a tree if it or a merge is new. The branch and the index follow, and the files stay."""
        commit = parents[0]
        if parents[1:] or tree != self.repo.tree(commit):
            commit = self.repo.commit(tree, parents, message)
        index = self._own_index()
        self._attach()
        index("reset", "-q", commit, "--")
        self.linked.clear_state()
        self._seal()
        return commit

    def become(self, tree: str) -> None:
        """Save, then make the files and the index equal a tree. What setup made stays."""
        now = self.snapshot()
        if self.record.holds_work:
            self.save(now.tree)
        index = self._own_index()
        # Only from an index that has the untracked files does git know which of them must go.
        index("read-tree", "--reset", now.tree)
        index("read-tree", "--reset", "-u", now.tree, tree)
        self._seal()
        if self.products.made:
            added = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", now.tree, tree)
            self.products.disown(self.git.fields(*added))
            self.products.write(self.records.file(self.record.name, "products"))
        changed = {path: commit for path, commit in self.record.submodules.items() if path in now.left_out}
        self.record.submodules |= fill_submodules(self.git, self.repo.root, leave=changed)
        self.records.write(self.record, durable=self.record.holds_work)

    def bring(self, onto: str, tree: str) -> None:
        """`onto` joins the branch: at once where that is a fast-forward, else with the next commit."""
        tip, *others = self.parents()
        self.become(tree)
        others = [other for other in others if not self.repo.contains(onto, other)]
        if self.repo.contains(onto, tip):
            tip = onto
        elif not self.repo.contains(tip, onto):
            others.append(onto)
        self._attach()
        self.linked.clear_state()
        self.git("update-ref", "HEAD", tip)
        if others:
            self.linked.start_merge(others)

    def _sweep(self, path: str, keep: Sequence[str]) -> None:
        made = path in self.products.made
        if (keep and matches(keep, path)) or (made and not path.endswith("/")):
            return
        if not (path.endswith("/") and (made or keep)):
            erase(self.path / path)
            return
        for child in children(self.path, path):
            self._sweep(child, keep)
        if not made:
            with suppress(OSError):  # It holds something that is kept.
                (self.path / path).rmdir()

    def _attach(self) -> None:
        if self.linked.head().branch == self.record.branch:
            return
        if self.record.branch:
            self.git("symbolic-ref", "HEAD", f"refs/heads/{self.record.branch}")
        else:
            self.linked.detach(self.head())

    def _own_index(self) -> Index:
        self.linked.clear_locks(self.record.branch)
        index = Index(self.git, self.linked.git_dir / "index")
        return self.trusted(index) if index.file.exists() else index

    def _seal(self) -> None:
        self.record.index = stamp(self.linked.git_dir / "index")
