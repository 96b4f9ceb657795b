import os
import re

from harness.agent.output import MAX_BYTES, MAX_FILE_BYTES
from tests.support.scripted_agent import call


async def test_lines_are_numbered_as_git_counts_them(agent):
    agent.tree.write({"f": b"\xef\xbb\xbfone\x0c\xe2\x80\xa8\n\xf1\nthree"})
    assert (await agent.use(call("read", path="f"))).text == "1\tone\x0c\u2028\n2\t\ufffd\n3\tthree"


async def test_a_long_file_is_read_in_pages_that_miss_nothing(agent):
    lines = [f"line {n}" + "é" * 20 * (n > 2500) for n in range(4000)]
    agent.tree.write({"f": "\n".join(lines) + "\n"})
    got, more = [], [None, "1"]
    while more:
        text = (await agent.use(call("read", path="f", offset=int(more[1])))).text
        assert len(text.encode()) <= MAX_BYTES and text.count("\n") <= 2000
        got += re.findall(r"^\d+\t(.*)", text, re.M)
        more = re.search(r"offset=(\d+)", text)
    assert got == lines


async def test_the_middle_of_one_huge_line_can_be_reached(agent):
    agent.tree.write({"f": "x" * 100_500 + "needle" + "x" * 100_000})
    text = (await agent.use(call("read", path="f"))).text
    assert "needle" not in text
    whole = re.search(r"text: (\S+)\]", text)[1]
    assert "needle" in (await agent.use(call("read", path=whole, offset=101, limit=1))).text
    assert (await agent.use(call("write", path=whole, content=""))).failed


async def test_what_is_not_a_text_file_is_refused_with_the_cause(agent):
    agent.tree.write({"image": b"\x89PNG\0", "huge": "", "folder/x": ""})
    os.truncate(agent.tree.path / "huge", MAX_FILE_BYTES + 1)
    os.mkfifo(agent.tree.path / "fifo")
    causes = {"image": "binary", "huge": "32 MB", "folder": "is a folder", "fifo": "pipe", "none": "no file"}
    for path, cause in causes.items():
        answer = await agent.use(call("read", path=path))
        assert answer.failed and cause in answer.text
    assert "pipe" in (await agent.use(call("write", path="fifo", content="x"))).text
    assert "ends at line 1" in (await agent.use(call("read", path="a.txt", offset=2))).text


async def test_ls_marks_folders_and_links(agent):
    agent.tree.write({"src/x": ""})
    (agent.tree.path / "link").symlink_to("src")
    assert (await agent.use(call("ls"))).text == "a.txt\nb.txt\nlink -> src\nsrc/"


async def test_lines_are_read_as_they_were_at_the_base_even_of_a_deleted_file(agent):
    agent.tree.commit({"src/f.py": "one\ntwo\nthree\n"})
    agent.process_spec.env["HARNESS_BASE"] = agent.tree.git("rev-parse", "HEAD")
    agent.tree.git("rm", "src/f.py")
    agent.tree.commit({"new.py": "new\n"})
    answer = await agent.use(call("read", path="src/f.py", offset=2, limit=1, at_base=True))
    assert answer.text.startswith("2\ttwo\n[Lines 2-2 of 3")
    for path in ("new.py", "src", "."):
        assert "The base has no file" in (await agent.use(call("read", path=path, at_base=True))).text
    assert not (await agent.use(call("write", path="src/f.py", content="again\n"))).failed
