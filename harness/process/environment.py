"""The environment variables that a child process gets."""

import os

from harness.core.git_folder import LOCATING_VARIABLES
from harness.core.process_spec import ProcessSpec
from harness.process.logins import hidden_variables
from harness.process.secrets import KEY_VARIABLES, key_values, looks_secret

# An install in a worktree would follow these, and change the environment of the user's checkout.
_VIRTUALENV_VARIABLES = (
    "PIPENV_ACTIVE",
    "POETRY_ACTIVE",
    "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT",
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
)


def child_environment(spec: ProcessSpec, *, keys: bool = False) -> dict[str, str]:
    """Build a child's environment: the user's, without what leads back to their checkout, then the spec's."""
    dropped = {*LOCATING_VARIABLES, *_VIRTUALENV_VARIABLES, "OLDPWD"}
    secret: set[str] = set()
    if not keys:
        dropped |= {*KEY_VARIABLES, *spec.secrets}
        secret = key_values(spec.secrets)
    if spec.sandbox and spec.sandbox.strict and not keys:
        dropped |= {name for name, value in os.environ.items() if looks_secret(name, value)}
    if spec.sandbox and not (keys and spec.sandbox.strict):
        dropped |= hidden_variables(spec.sandbox, spec.path) - set(spec.secrets)
    variables = {
        name: value for name, value in os.environ.items() if name not in dropped and value not in secret
    }
    if active := os.environ.get("VIRTUAL_ENV"):
        programs = os.path.realpath(os.path.join(active, "bin"))
        folders = [folder for folder in os.get_exec_path() if os.path.realpath(folder) != programs]
        variables["PATH"] = os.pathsep.join(folders) or os.defpath
    if keys and "PATH" in variables:  # Through a relative entry, a branch could replace its reviewer's tools.
        variables["PATH"] = os.pathsep.join(filter(os.path.isabs, variables["PATH"].split(os.pathsep)))
    if spec.sandbox:
        variables |= spec.sandbox.variables
    return variables | spec.env | ({} if keys else spec.command_env) | {"PWD": str(spec.path)}
