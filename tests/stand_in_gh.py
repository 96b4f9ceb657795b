"""A scripted stand-in for GitHub's gh. It takes only what `gh pr list|create|edit --help` names.

Pull requests are kept in pulls.json, inside the bare repository that GH_REPO names. Without a file
`logged-in` there, it exits 4, as gh does.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path


def arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("noun", choices=["pr"])
    verbs = parser.add_subparsers(dest="verb", required=True)
    listing, create, edit = (
        verbs.add_parser(verb, allow_abbrev=False) for verb in ("list", "create", "edit")
    )
    listing.add_argument("--head", required=True)
    listing.add_argument("--state", choices=["open", "closed", "merged", "all"], default="open")
    listing.add_argument("--json", required=True)
    for name in ("--head", "--base", "--title"):
        create.add_argument(name, required=True)
    edit.add_argument("url")
    edit.add_argument("--base")
    for verb in (create, edit):
        verb.add_argument("--body-file", choices=["-"], required=True)
    return parser.parse_args()


def tip(remote, branch):
    found = subprocess.run(["git", "-C", remote, "rev-parse", f"refs/heads/{branch}"], capture_output=True)
    if found.returncode:
        sys.exit(f"GraphQL: {branch} must be a branch")
    return found.stdout.decode().strip()


def main():
    call, remote = arguments(), Path(os.environ["GH_REPO"])
    if not (remote / "logged-in").exists():
        print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
        sys.exit(4)
    pulls = json.loads((remote / "pulls.json").read_text())
    for pull in pulls:
        if pull["state"] == "OPEN" and not pull["isCrossRepository"]:
            pull["headRefOid"] = tip(remote, pull["headRefName"])
    if call.verb == "list":
        found = [one for one in pulls if one["headRefName"] == call.head]
        found = [one for one in found if call.state in ("all", one["state"].lower())]
        print(json.dumps([{name: one[name] for name in call.json.split(",")} for one in reversed(found)]))
        return
    if call.verb == "create":
        url = f"https://github.example/o/r/pull/{len(pulls) + 1}"
        pull = {"url": url, "state": "OPEN", "title": call.title, "isCrossRepository": False}
        pull |= {"headRefName": call.head, "headRefOid": tip(remote, call.head)}
        pulls.append(pull)
    else:
        (pull,) = (one for one in pulls if one["url"] == call.url)
    pull |= {"body": sys.stdin.read(), "baseRefName": call.base or pull["baseRefName"]}
    tip(remote, pull["baseRefName"])
    (remote / "pulls.json").write_text(json.dumps(pulls))
    print(pull["url"])


if __name__ == "__main__":
    main()
