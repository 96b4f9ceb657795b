"""opencode."""

import json
import os
import shlex
import shutil

from harness.backends.clis.acp import Acp
from harness.backends.clis.job import Job, Launch
from harness.backends.clis.user_setup import site_with_state, state_folder, unset_keys
from harness.core.errors import AgentError

READING = {"read": "read", "grep": "grep", "find": "glob", "ls": "list"}
ASKING = {"write": "edit", "edit": "edit", "bash": "bash"}


class Opencode(Acp):
    name = "opencode"
    takes_system_prompt = True

    def launch(self, job: Job) -> Launch:
        site = site_with_state(job, state_folder("XDG_DATA_HOME", "~/.local/share") / "opencode")
        if site.sandbox:
            cache = state_folder("XDG_CACHE_HOME", "~/.cache") / "opencode"
            state = state_folder("XDG_STATE_HOME", "~/.local/state") / "opencode"
            config = state_folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
            for folder in (cache, state, config):
                folder.mkdir(parents=True, exist_ok=True)
            site.sandbox.writable += [cache, state]
        # The last rule that matches wins.
        permission = {"*": "deny"} | dict.fromkeys(job.tools(READING), "allow")
        permission |= dict.fromkeys(job.tools(ASKING), "ask")
        bash = shlex.quote(shutil.which("bash") or "/bin/sh")
        shell = job.file("bash", f'#!/bin/sh\n{unset_keys(site)}exec {bash} "$@"\n')
        os.chmod(shell, 0o700)
        own = _own_settings()
        # An agent of its own, because rules that the user gave a built-in one would be merged with these.
        agent = {"mode": "primary", "permission": permission}
        settings = own | {
            "agent": {"harness": agent},
            "default_agent": "harness",
            "instructions": [job.file("system.md", job.system)],
            "shell": shell,
            "share": "disabled",
            "snapshot": False,
            "formatter": False,
            "lsp": False,
        }
        settings |= {"model": job.model} if job.model else {}
        env = {
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        }
        return Launch(["opencode", "acp", "--pure"], site, env)


def _own_settings() -> dict[str, object]:
    """What the user has in the variable that this backend needs too."""
    try:
        return dict(json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (TypeError, ValueError) as error:
        raise AgentError(
            f"OPENCODE_CONFIG_CONTENT is not a JSON object: {error}.", "Mend or unset it."
        ) from error
