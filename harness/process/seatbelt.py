"""The sandbox on macOS. It has not been run on a Mac."""

from pathlib import Path

from harness.process.rights import Rights


def options(rights: Rights, temporary: Path) -> list[str]:
    """For sandbox-exec. The last rule that matches wins. Paths are parameters, and so need no quoting."""
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    rules += ["(deny process-info*)", "(allow process-info* (target same-sandbox))"]
    rules += ["(deny signal)", "(allow signal (target same-sandbox))"]
    paths = [(path, f"{'allow' if it else 'deny'} file-write*") for path, it in rights.paths.items()]
    paths.append((temporary, "allow file-write*"))
    paths += [(path, "deny file-read* file-write*") for path in rights.hidden]
    words = []
    for number, (path, rule) in enumerate(paths):
        words.append(f"-DPATH_{number}={path}")
        rules.append(f'({rule} (subpath (param "PATH_{number}")))')
    if not rights.network:
        rules.append('(deny network-outbound (remote ip "*:*"))')
        rules.append('(allow network-outbound (remote ip "localhost:*"))')
    return [*words, "-p", "\n".join(rules)]
