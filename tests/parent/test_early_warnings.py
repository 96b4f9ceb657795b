"""A writer is warned however a collision comes about, and pays for no git process where none can."""

import asyncio

import pytest

from tests.support.scripted_agent import call
from tests.support.scripted_model import DONE, ScriptedAgents


def write(path, content="two\n"):
    return call("write", path=path, content=content)


def bash(command):
    return call("bash", command=command)


def heard_after(crew, theirs, mine):
    """Return what the second writer hears after each of its steps, once the first has taken its own."""
    written, warned, heard = asyncio.Event(), asyncio.Event(), []

    async def first():
        yield theirs
        written.set()
        await warned.wait()
        yield call("finish", status="failed", summary="Enough")

    async def second():
        await written.wait()
        for step in mine:
            heard.append((yield step))
        warned.set()
        yield DONE

    crew.hire(max_rework=0)
    crew.run("x", "y", backend=ScriptedAgents({"Do x": first, "Do y": second}), no_merge=True, no_review=True)
    return ["will conflict" in text for text in heard]


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        (bash("echo one > a.txt"), bash("echo two > a.txt")),
        (bash("echo one > a.txt; git commit -qam One"), write("a.txt")),
        (bash("rm a.txt"), write("a.txt")),
        (write("new", "one\n"), write("new/file")),
    ],
)
def test_a_collision_is_told_with_the_result_of_the_tool_that_caused_it(crew, theirs, mine):
    assert heard_after(crew, theirs, [write("other.txt"), mine]) == [False, True]


def test_a_further_edit_to_a_shared_file_is_compared_again(project, crew):
    project.commit({"long.txt": (lines := "".join(f"line {number}\n" for number in range(30)))})
    apart, same = lines.replace("line 29", "mine"), lines.replace("line 0", "mine")
    steps = [write("long.txt", apart), write("long.txt", same)]
    assert heard_after(crew, write("long.txt", lines.replace("line 0", "theirs")), steps) == [False, True]


def test_reading_and_writing_other_files_starts_no_git_process(crew, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    sizes = []

    def steps():
        yield write("first.txt")
        sizes.append(len(trace.read_text().splitlines()))
        for number in range(3):
            yield write(f"{number}.txt")
            yield call("read", path=f"{number}.txt")
        sizes.append(len(trace.read_text().splitlines()))

    assert not any(heard_after(crew, write("a.txt"), steps()))
    assert sizes[0] == sizes[1]
