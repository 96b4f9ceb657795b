from harness.cluster.worktree_sync import FolderSync


def test_only_what_was_added_to_a_conversation_is_sent(tmp_path):
    here, there = FolderSync(tmp_path / "here"), FolderSync(tmp_path / "there")
    assert here.changes() == []
    (file := tmp_path / "here" / "deep" / "log").parent.mkdir(parents=True)
    for contents, sent in ((b"one\xc3", "one\udcc3"), (b"one\xc3\xa9", "\udca9"), (b"anew", "anew")):
        file.write_bytes(contents)
        there.absorb(pieces := here.changes())
        assert [piece.text for piece in pieces] == [sent]
        assert (tmp_path / "there" / "deep" / "log").read_bytes() == contents
        assert here.changes() == there.changes() == []
