"""Each script is also run by bash, with a program that fails, to see whether its exit code really tells."""

import os
import re
import subprocess

import pytest

from svigil.backend.script.exit_code import flow_of

SCRIPTS = {
    "work": "",
    "module load x\ncd .\nwork # the end\n": "",
    "time work > log 2>&1": "",
    "work\necho done": "later",
    "work\nwork2": "later",
    "set -e\nwork\necho done": "",
    "set -euo pipefail\nwork | tee log\necho done": "",
    "set -o errexit\nwork\necho done": "",
    "set -e\nset +e\nwork\necho done": "later",
    "set -e\nwork | tee log": "pipe",
    "set -e\nwork 2>&1 | tee log": "pipe",
    "set -e\nwork && echo ok\necho done": "later",
    "set -e\nwork || true": "later",
    "set -o pipefail\nwork | tee log": "",
    "work | tee log\nexit ${PIPESTATUS[0]}": "",
    "work && echo ok": "",
    "work || exit 1\necho done": "",
    "work || { echo failed; exit 2; }\necho done": "",
    "work || echo failed": "later",
    "work\nexit": "",
    "work\nexit 0": "later",
    "work\ncode=$?\necho done\nexit $code": "",
    "work\necho $?\nexit 0": "later",
    'work\necho "it gave $?"\nexit $?': "later",
    "work\nif [ $? -ne 0 ]; then exit 1; fi\necho done": "",
    "work\nif [ $? -ne 0 ]; then echo failed; fi": "later",
    "if ! work; then exit 1; fi\necho done": "",
    "if work; then echo ok; fi": "later",
    "if true; then work; else work2; fi": "",
    "case a in a) work;; esac": "",
    "run() { work; }\nrun": "",
    "run() { work; echo done; }\nrun": "later",
    "(work)\necho done": "later",
    "for n in 1 2; do [ $n = 2 ] || work; done": "later",
    "set -e\nfor n in 1 2; do work; done": "",
    "work &\nwait": "background",
    "exec work\necho done": "",
    "trap 'exit 1' ERR\nwork\necho done": "",
    "bash -c 'work'": "",
    "bash -c 'work; echo done'": "wrapper",
}


@pytest.mark.parametrize("body", SCRIPTS)
def test_an_exit_code_of_0_proves_success_only_where_bash_agrees(body, tmp_path):
    for name, code in (("work", 3), ("work2", 0)):
        (tmp_path / name).write_text(f"#!/bin/sh\nexit {code}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    code = subprocess.run(["bash", "-c", body], cwd=tmp_path, env=environment, capture_output=True).returncode
    flow = flow_of(f"#!/bin/bash\n{body}\n")
    assert (flow.hidden_by, flow.proves_success) == (SCRIPTS[body], code != 0)


@pytest.mark.parametrize("script", ["", "#!/bin/bash\necho done\n", "#!/bin/bash\nif work\n", "#!/bin/sh\n./run.sh\n"])
def test_a_script_that_shows_no_program_proves_nothing(script):
    assert not flow_of(script).proves_success


def test_the_shebangs_options_count():
    assert flow_of("#!/bin/bash -e\nwork\necho done\n").proves_success


@pytest.mark.parametrize(
    ("line", "is_the_scripts"),
    [
        ("Job 812 ended on node3 at Mon", True),
        ("Memory used: 12 MB", True),
        ("Sat Jan  2 14:33:32 UTC 2027", True),
        ("Job 812 ended", False),
        ("Training is done", False),
    ],
)
def test_a_scripts_own_lines_are_known(line, is_the_scripts):
    body = 'echo "Job $ID ended on $(hostname) at $(date +%a)"\nprintf "Memory used: %d MB\\n" 12\necho $x\ndate'
    assert bool(re.fullmatch(flow_of(f"#!/bin/bash\n{body}\n").own_lines, line)) == is_the_scripts
