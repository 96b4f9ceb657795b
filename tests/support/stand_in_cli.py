"""A scripted stand-in for an agent CLI. Each start plays the next list of steps in $SCRIPT.

As `claude`, `codex` or `pi`, a step is an event to print, a text to print, or one of
["hook", EVENT, TOOL, INPUT], ["stderr", TEXT], ["hang"] and ["exit", STATUS].
With the argument `acp`, a step that is ["answer", FIELDS] waits for a request and answers it,
["ask", CALL] asks for a permission, and ["update", UPDATE] sends that. All that it gets goes to $SCRIPT.log.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(os.environ["SCRIPT"])
OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]


def log(**entry):
    with open(f"{SCRIPT}.log", "a") as file:
        print(json.dumps(entry), file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hook(event, tool, arguments):
    settings = json.loads(Path(sys.argv[sys.argv.index("--settings") + 1]).read_text())
    call = {"hook_event_name": event, "tool_name": tool, "tool_input": arguments, "cwd": os.getcwd()}
    command = settings["hooks"][event][0]["hooks"][0]["command"]
    done = subprocess.run(command, shell=True, input=json.dumps(call), capture_output=True, text=True)
    log(hook=done.returncode, text=done.stdout + done.stderr)


def play(steps):
    request = None
    for step in steps:
        match step:
            case ["hook", *call]:
                hook(*call)
            case ["stderr", text]:
                print(text, file=sys.stderr)
            case ["hang"]:
                log(hanging=os.getpid())
                signal.pause()
            case ["exit", status]:
                sys.exit(status)
            case ["answer" | "ask" | "update" as verb, fields]:
                if request is None:
                    log(**(request := json.loads(input())))
                if verb == "answer":
                    request = send(id=request["id"], **fields)
                elif verb == "update":
                    send(method="session/update", params={"sessionId": "s", "update": fields})
                else:
                    params = {"sessionId": "s", "toolCall": fields, "options": OPTIONS}
                    send(id="ask", method="session/request_permission", params=params)
                    log(chosen=json.loads(input())["result"]["outcome"].get("optionId"))
            case _:
                print(step if isinstance(step, str) else json.dumps(step), flush=True)


if __name__ == "__main__":
    first, *later = json.loads(SCRIPT.read_text())
    SCRIPT.write_text(json.dumps(later))
    log(argv=sys.argv[1:], stdin=None if "acp" in sys.argv else sys.stdin.read())
    play(first)
