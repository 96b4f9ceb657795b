"""opencode."""

import json
import os
import shlex
import shutil

from tenacity import retry, retry_if_exception_message, stop_after_attempt, wait_random

from harness.backends.clis.acp import Acp
from harness.backends.clis.base import key_variables, state_folder, unset
from harness.backends.clis.invocation import Invocation, Launch
from harness.core.agents import TaskEnvelope
from harness.core.errors import AgentError
from harness.core.protocols import Parent
from harness.core.results import AgentResult
from harness.core.site import Site

READING = {"read": "read", "grep": "grep", "find": "glob", "ls": "list"}
ASKING = {"write": "edit", "edit": "edit", "bash": "bash"}
_IGNORED = ("node_modules", "package.json", "package-lock.json", "bun.lock", ".gitignore")


class Opencode(Acp):
    """Runs `opencode acp`."""

    name = "opencode"
    takes_system_prompt = True

    # Copies that start at the same moment can find the database that they share locked.
    @retry(
        retry=retry_if_exception_message(match="(?s).*database is locked"),
        stop=stop_after_attempt(4),
        wait=wait_random(0, 1),
        reraise=True,
    )
    async def run(self, envelope: TaskEnvelope, parent: Parent) -> AgentResult:
        return await super().run(envelope, parent)

    def launch(self, invocation: Invocation) -> Launch:
        site = _site(invocation)
        # The last rule that matches wins.
        permission = {"*": "deny"} | dict.fromkeys(invocation.tools(READING), "allow")
        permission |= dict.fromkeys(invocation.tools(ASKING), "ask")
        bash = shlex.quote(shutil.which("bash") or "/bin/sh")
        keys = unset([*key_variables(site), "OPENCODE_CONFIG_CONTENT"])
        shell = invocation.file("bash", f'#!/bin/sh\n{keys}\nexec {bash} "$@"\n')
        os.chmod(shell, 0o700)
        settings = _own_settings() | {
            # An agent of its own, because rules that the user gave a built-in one would be merged with these.
            "agent": {"harness": {"mode": "primary", "permission": permission}},
            "default_agent": "harness",
            "instructions": [invocation.file("system.md", invocation.system)],
            "shell": shell,
            "share": "disabled",
            "snapshot": False,
            # Formatters and language servers would run what the branch's settings name.
            "formatter": False,
            "lsp": False,
        }
        settings |= {"model": invocation.model} if invocation.model else {}
        env = {
            f"OPENCODE_DISABLE_{part}": "1" for part in ("PROJECT_CONFIG", "EXTERNAL_SKILLS", "AUTOUPDATE")
        }
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        return Launch(["opencode", "acp", "--pure"], site, env)


def _site(invocation: Invocation) -> Site:
    """Return the site in which it can write its state.

    Its settings have a folder of their own, which stays read-only.
    """
    places = {"DATA": "~/.local/share", "CACHE": "~/.cache", "STATE": "~/.local/state", "CONFIG": "~/.config"}
    *state, config = (state_folder(f"XDG_{kind}_HOME", place) / "opencode" for kind, place in places.items())
    if invocation.envelope.site.sandbox:
        for folder in (*state, config):
            folder.mkdir(parents=True, exist_ok=True)
        # It does not start unless it finds this file, or can make it.
        if not (config / ".gitignore").exists():
            (config / ".gitignore").write_text("\n".join(_IGNORED))
    return invocation.site(state)


def _own_settings() -> dict[str, object]:
    """Read what the user has in the variable that this backend needs too."""
    try:
        return dict(json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (TypeError, ValueError) as error:
        raise AgentError(
            f"OPENCODE_CONFIG_CONTENT is not a JSON object: {error}.", "Mend or unset it."
        ) from error
