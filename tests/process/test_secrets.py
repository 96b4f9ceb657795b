from harness.process.secrets import redactor


def test_known_named_and_given_keys_are_redacted_whole(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key\n")
    monkeypatch.setenv("MINE", "dummy-key-longer")
    redact = redactor(["MINE", "UNSET"], ["a+b(c)d.e*"])
    assert redact("dummy-key, dummy-key-longer, a+b(c)d.e*") == "[redacted], [redacted], [redacted]"


def test_a_placeholder_is_not_taken_for_a_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert redactor()("none failed") == "none failed"
