import os
import random

from harness.core.paths import Resolver, is_inside


def test_a_path_is_resolved_as_the_system_resolves_it(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    links = {"whole": tmp_path / "a/b", "a/up": "..", "a/b/chain": "../../whole", "dangling": "a/none"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    names, chance, disk = (
        ["a", "b", "whole", "up", "chain", "dangling", "..", ".", ""],
        random.Random(0),
        Resolver(),
    )
    for _ in range(500):
        path = "/".join([str(tmp_path), *chance.choices(names, k=5)])
        assert disk.real(path) == os.path.realpath(path)


def test_every_link_on_the_way_is_named_at_its_real_place(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "first").symlink_to("a")
    (tmp_path / "a/second").symlink_to("none")
    assert Resolver().links(tmp_path / "first/second/x") == [f"{tmp_path}/first", f"{tmp_path}/a/second"]


def test_a_loop_of_links_ends_and_does_not_exist(tmp_path):
    (tmp_path / "loop").symlink_to("loop/loop")
    assert set(Resolver().links(tmp_path / "loop")) == {f"{tmp_path}/loop"}
    assert Resolver().existing([tmp_path / "loop"]) == []


def test_a_folder_does_not_hold_one_whose_name_only_starts_alike():
    assert is_inside("/a/b", ["/a"])
    assert is_inside("/a", ["/"])
    assert not is_inside("/ab", ["/a"])
