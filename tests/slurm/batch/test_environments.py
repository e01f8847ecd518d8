import subprocess

import pytest

from svigil.backend.errors import InputError
from svigil.backend.probe.host import variables
from svigil.backend.slurm.batch.environments import MAX_BYTES, is_needed, read_file
from svigil.backend.slurm.batch.lost_characters import has_lost, restored

OWN = {"HOME": "/home/me", "PATH": "/usr/bin:/bin", "NOTE": 'a "b" $c # d', "名": "", "TWO": "one\n two"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WANDB_API_KEY", "0123456789abcdef"),
        ("AWS_SECRET_ACCESS_KEY", "/Jalr+XUtnFEMI/K7MDENG/bPxRfiCY"),
        ("PGPASSWORD", "hunter"),
        ("MYSQL_PWD", "hunter"),
        ("GH_PAT", "abc123"),
        ("SSHPASS", "hunter"),
        ("DB_PASSWORD", "123456"),
        ("OPENAI_KEY", "abcdefgh"),
        ("SLACK_WEBHOOK_URL", "https://example.org/services/T0/B0/x"),
        ("https_proxy", "http://me:hunter@proxy:3128"),
        ("ANYTHING", "hf_aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3z"),
    ],
)
def test_of_a_secret_only_the_name_and_a_digest_are_told(name, value):
    told = variables.described({name: value})
    assert (told["variables"], told["secrets"], list(told["digests"])) == ({}, [name], [name])
    assert value not in repr(told)


def test_what_only_looks_like_a_secret_is_kept():
    harmless = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "4096",
        "TOKEN_BUDGET": "50000",
        "METRIC_KEY": "val_acc",
        "EOS_TOKEN": "</s>",
        "SSH_AUTH_SOCK": "/tmp/ssh-XXXXq7Zk2Lw9/agent.4121",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/me/keys/gcp.json",
        "KEYBOARD": "uk",
        "PWD": "/",
        "PYTHONPATH": "src",
        "GIT_AUTHOR_NAME": "me",
    }
    assert variables.described(harmless) == {"variables": harmless, "secrets": [], "digests": {}}


def test_an_allocations_variables_are_left_out_and_the_users_own_are_not():
    own = {
        "SLURM_CONF": "/etc/slurm.conf",
        "SLURM_MPI_TYPE": "pmix",
        "SCRATCH": "/scratch/812345",
        "ENVIRONMENT": "dev",
    }
    of_job = {"SLURM_JOB_ID": "812", "SLURM_CPU_BIND": "quiet", "TMPDIR": "/local/812", "CUDA_VISIBLE_DEVICES": "3"}
    outside = {"SLURM_CPU_BIND": "none", "CUDA_VISIBLE_DEVICES": "3", "TMPDIR": "/local"}

    assert variables.without_allocation(own | of_job) == own
    assert variables.without_allocation(outside | {"SLURM_MEM_PER_CPU": "1", "SBATCH_CLUSTERS": "x"}) == outside


@pytest.mark.parametrize(("export", "needed"), [("NONE", False), ("A=1,B=2", False), ("ALL,A=1", True), ("A", True)])
def test_a_job_that_exports_nothing_needs_no_environment(export, needed):
    assert is_needed({"export": export}) == needed


@pytest.mark.parametrize("command", ["env -0", "env", "printenv", "export -p"])
def test_a_shells_environment_is_read_back(tmp_path, command):
    own = {name: value for name, value in OWN.items() if name.isascii() and (name, command) != ("TWO", "export -p")}
    subprocess.run(["bash", "--norc", "-c", f"{command} > saved; true"], env=own, cwd=tmp_path, check=True)

    assert read_file(str(tmp_path / "saved")).items() >= own.items()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", " \n\n"])
def test_a_dotenv_file_is_read_as_editors_save_it(tmp_path, encoding, end):
    lines = ["# mine", "A=1", "export B = 'é $x' # why", 'C="two words"', "D="]
    (tmp_path / "saved").write_bytes(end.join(lines).encode(encoding))

    assert read_file(str(tmp_path / "saved")) == {"A": "1", "B": "é $x", "C": "two words", "D": ""}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"A=1\nconda activate train\n", "Line 2"),
        (b"name: train\ndependencies:\n", "Line 1"),
        (b"export PATH=/x:$PATH\n", "does not expand"),
        (b"declare -x TWO=$'one\\ntwo'\n", "does not expand"),
        (b"# nothing\n", "sets no variable"),
        (b"A" * (MAX_BYTES + 1), "is over 1 MB"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_environment_is_refused(tmp_path, data, words):
    (tmp_path / "saved").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_file(str(tmp_path / "saved"))


def test_lost_characters_are_put_back_word_by_word():
    line = "sbatch -J ?? ./??.sh --name=?? ?? a?.txt"
    assert restored(line, "/work/训练.sh --name=数据 模型 a?.txt") == "sbatch -J ?? ./训练.sh --name=数据 模型 a?.txt"
    assert [has_lost(word) for word in ("??", "--name=?", "a?.txt", "http://host/?a=1")] == [True, True, False, False]
