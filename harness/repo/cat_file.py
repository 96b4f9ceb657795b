"""GitPython's long-lived `git cat-file`, started with our guards. Importing this file imports GitPython."""

from subprocess import DEVNULL, PIPE

import git as gitpython

from harness.repo.git import Git


class CatFile(gitpython.Git):
    """Two `git cat-file` processes, for object headers and for content. Both exit when we do."""

    def __init__(self, git: Git) -> None:
        super().__init__(git.path)

        def start(option: str) -> gitpython.Git.AutoInterrupt:
            process = git.start("cat-file", option, stdin=PIPE, stderr=DEVNULL)
            return self.AutoInterrupt(process, process.args)

        self.cat_file_header = start("--batch-check")
        self.cat_file_all = start("--batch")

    def _parse_object_header(self, header_line: str | bytes) -> tuple[str, str, int]:
        """Read an id, a type and a size. GitPython's own method refuses the ids of SHA-256."""
        text = header_line.decode() if isinstance(header_line, bytes) else header_line
        name, kind, size = text.split()
        return name, kind, int(size)
