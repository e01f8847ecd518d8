"""Where svigil puts a Unix socket that no other user may reach."""

import os
import stat
import tempfile
from contextlib import suppress


def private_socket_path() -> str:
    """Return a new path, in a folder that is the user's alone. $TMPDIR is too long for a socket on macOS."""
    folder = f"/tmp/svigil-ssh-{os.getuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        folder = tempfile.mkdtemp(prefix="svigil-ssh-", dir="/tmp")
    return f"{folder}/{os.urandom(6).hex()}"
