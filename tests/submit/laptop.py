"""A laptop with a project on it, which submits to the lab through ssh."""

import subprocess
from contextlib import contextmanager

HEAD = "#!/bin/bash\n#SBATCH -t 5 -o logs/%j.out\n"


class Laptop:
    def __init__(self, lab):
        self.lab = lab
        self.home = lab.dir / "user/laptop"
        self.home.mkdir(exist_ok=True)
        self.stages = lab.work / "stages"
        self.ssh_config = lab.ssh_config
        self.configure()

    def configure(self, staging="", profile=""):
        table = f'[clusters.lab.staging]\ndirectory = "{self.stages}"\n{staging}\n'
        self.lab.configure(f'[clusters.lab]\nhost = "lab"\n{profile}\n{table}')

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_bytes(text.encode())

    def argv(self, *words):
        return self.lab.as_client("--host", "lab", "--ssh-config", self.ssh_config, *words)

    def svigil(self, *words):
        return subprocess.run(self.argv(*words), capture_output=True, text=True, timeout=180, input="")

    @contextmanager
    def started(self, *words, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self.argv(*words), text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def queued(self):
        return self.lab.run("squeue", "--me", "-h", "-o", "%i").split()
