"""A stand-in for `gh api --include`, so that the tests need no gh. It talks only to the mock in HTTP_PROXY.

tests/pull_requests/test_gh.py holds the real gh to the same stories. This one imports little, to start fast.
"""

import os
import socket
import sys


def exchange(method, url, body):
    port = int(os.environ["HTTP_PROXY"].rpartition(":")[2])
    headers = f"Authorization: token {os.environ['GH_TOKEN']}\r\nContent-Length: {len(body)}"
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", port))
        connection.sendall(f"{method} {url} HTTP/1.0\r\n{headers}\r\n\r\n".encode() + body)
        reply = connection.makefile("rb").read()
    if reply.split()[1] == b"302":
        return exchange("GET", reply.partition(b"location: ")[2].split()[0].decode(), b"")
    return reply


def main():
    match sys.argv[1:]:
        case _ if not os.environ["GH_TOKEN"]:
            print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
            sys.exit(4)
        case ["api", "--hostname", host, "--include", "--method", method, path, *rest]:
            body = sys.stdin.buffer.read() if rest == ["--input", "-"] else b""
            reply = exchange(method, f"http://api.{host}/{path}", body)
            sys.stdout.buffer.write(reply)
            sys.exit(int(reply.split()[1]) >= 400)
    sys.exit("unknown command")


if __name__ == "__main__":
    main()
