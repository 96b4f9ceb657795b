import pytest

from harness.backends.clis.models import translated


@pytest.mark.parametrize(
    ("model", "maker", "expected"),
    [
        ("anthropic/claude-sonnet-4-5", "anthropic", "claude-sonnet-4-5"),
        ("sonnet", "anthropic", "sonnet"),
        ("arn:aws:bedrock:x:1:profile/abc", "anthropic", "arn:aws:bedrock:x:1:profile/abc"),
        ("openai/gpt-5.5", "anthropic", None),
        ("sonnet", "openai", None),
        ("my-deployment", "openai", "my-deployment"),
        ("flash", "google", "flash"),
        ("openrouter/anthropic/claude-x", None, "openrouter/anthropic/claude-x"),
        ("gpt-5.5", None, "openai/gpt-5.5"),
        ("sonnet", None, None),
    ],
)
def test_a_cli_gets_a_name_that_it_knows_or_none(model, maker, expected):
    assert translated(model, maker) == expected
