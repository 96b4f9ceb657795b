"""Gemini CLI."""

import json
import os
import re
from pathlib import Path

from harness.backends.clis.acp import Acp
from harness.backends.clis.base import key_variables, prelude, site_with_state, state_folder, unset
from harness.backends.clis.invocation import Invocation, Launch

READING = {"read": "read_file", "grep": "grep_search", "find": "glob", "ls": "list_directory"}
ASKING = {"write": "write_file", "edit": "replace", "bash": "run_shell_command"}
CODE = ("settings.json", "extensions/", "policies/", "commands/")
CONFIG = ("GEMINI.md", ".env", "trustedFolders.json", "trusted_hooks.json", "agents/", "skills/")
LOGIN = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
_ASSIGNMENT = re.compile(
    r"""^\s*(?:export +)?(?P<name>(?:GEMINI|GOOGLE)_\w+) *= *["']?(?P<value>[^"'#\s]*)""", re.MULTILINE
)


class Gemini(Acp):
    """Runs `gemini --acp`."""

    name = "gemini"

    def launch(self, invocation: Invocation) -> Launch:
        folder = state_folder("GEMINI_CLI_HOME", "~") / ".gemini"
        site = site_with_state(invocation, folder, code=CODE, config=CONFIG)
        rules = [
            (["*"], "deny"),
            (invocation.tools(READING), "allow"),
            (invocation.tools(ASKING), "ask_user"),
        ]
        policy = [
            f'[[rule]]\ntoolName = {json.dumps(tools)}\ndecision = "{decision}"\npriority = {priority}\n'
            for priority, (tools, decision) in enumerate(rules, start=990)
            if tools
        ]
        argv = ["gemini", "--acp", "--approval-mode=default"]
        argv += ["--policy", invocation.file("policy.toml", "\n".join(policy))]
        if invocation.model:
            argv += [f"--model={invocation.model}"]
        login = _login(folder)
        keys = unset(sorted({*key_variables(site), "GEMINI_API_KEY", "GOOGLE_API_KEY"}))
        # It sets GEMINI_CLI for its commands. A shell script that only starts it must keep the keys.
        env = {"GEMINI_CLI": ""} | prelude(invocation, "BASH_ENV", f'[ -z "${{GEMINI_CLI-}}" ] || {keys}')
        # Nothing of an untrusted folder is obeyed.
        return Launch(argv, site, login | env | {"GEMINI_CLI_TRUST_WORKSPACE": "false"})


def _login(folder: Path) -> dict[str, str]:
    """Return the variables of the user's login.

    In an untrusted folder Gemini skips the user's .env, yet takes what is not set from the branch's.
    """
    found = dict.fromkeys(LOGIN, "")
    if file := next(filter(Path.is_file, [folder / ".env", folder.parent / ".env"]), None):
        lines = _ASSIGNMENT.finditer(file.read_text(encoding="utf-8-sig", errors="replace"))
        found |= {line["name"]: line["value"] for line in lines}
    return {name: value for name, value in found.items() if name not in os.environ}
