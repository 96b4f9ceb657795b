"""Gemini CLI."""

import json

from harness.backends.clis.acp import Acp
from harness.backends.clis.job import Job, Launch
from harness.backends.clis.user_setup import key_variables, site_with_state, state_folder

READING = {"read": "read_file", "grep": "grep_search", "find": "glob", "ls": "list_directory"}
ASKING = {"write": "write_file", "edit": "replace", "bash": "run_shell_command"}
CODE = ("settings.json", "extensions/", "policies/", "commands/")
CONFIG = ("GEMINI.md", ".env", "trustedFolders.json", "trusted_hooks.json", "agents/", "skills/")


class Gemini(Acp):
    name = "gemini"
    maker = "google"

    def launch(self, job: Job) -> Launch:
        folder = state_folder("GEMINI_CLI_HOME", "~") / ".gemini"
        site = site_with_state(job, folder, code=CODE, config=CONFIG)
        rules = [(["*"], "deny"), (job.tools(READING), "allow"), (job.tools(ASKING), "ask_user")]
        policy = [
            f'[[rule]]\ntoolName = {json.dumps(tools)}\ndecision = "{decision}"\npriority = {priority}\n'
            for priority, (tools, decision) in enumerate(rules, start=990)
            if tools
        ]
        argv = ["gemini", "--acp", "--approval-mode=default"]
        argv += ["--policy", job.file("policy.toml", "\n".join(policy))]
        argv += [f"--model={job.model}"] if job.model else []
        redaction = {"enabled": True, "blocked": key_variables(site)}
        defaults = {"security": {"environmentVariableRedaction": redaction}}
        env = {
            # Nothing of an untrusted folder is obeyed.
            "GEMINI_CLI_TRUST_WORKSPACE": "false",
            "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": job.file("defaults.json", json.dumps(defaults)),
        }
        return Launch(argv, site, env)
