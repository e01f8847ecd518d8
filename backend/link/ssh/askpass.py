"""Run by OpenSSH, through SSH_ASKPASS, to put a question to the svigil that started it."""

import json
import os
import signal
import socket
import sys


def main() -> None:
    try:
        with socket.socket(socket.AF_UNIX) as svigil:
            svigil.connect(os.environ["SVIGIL_ASKPASS"])
            svigil.sendall(json.dumps([" ".join(sys.argv[1:]), os.getenv("SSH_ASKPASS_PROMPT")]).encode() + b"\n")
            answer = svigil.makefile("rb").readline()
    except OSError:
        answer = b""
    if not answer:  # ssh would send an empty password, which counts against the account. The group is ssh's alone.
        os.killpg(0, signal.SIGTERM)
    sys.stdout.buffer.write(answer)


if __name__ == "__main__":
    main()
