"""The hook that a CLI runs around a tool call: it sends the call to the harness, and waits.

It runs alone, inside the sandbox, so it imports nothing of the package. Status 2 refuses the call.
"""

import json
import socket
import sys


def main() -> int:
    call = json.load(sys.stdin.buffer)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        connection.sendall(json.dumps(call).encode() + b"\n")
        answer = json.loads(connection.makefile("rb").readline())
    if answer["refusal"]:
        sys.stderr.write(answer["refusal"])
        return 2
    if answer["notices"]:
        output = {"hookEventName": call["hook_event_name"], "additionalContext": answer["notices"]}
        json.dump({"hookSpecificOutput": output}, sys.stdout)
    return 0


if __name__ == "__main__":
    sys.exit(main())
