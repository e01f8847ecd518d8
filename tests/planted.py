"""Made-up secrets, and the ways in which people write them into scripts, command lines and logs."""

import random
import string

from hypothesis import strategies as st

# Each of these gives a secret away, whatever it looks like.
PLACES = [
    "export WANDB_API_KEY={}",
    'AWS_SECRET_ACCESS_KEY="{}" aws s3 ls',
    "#SBATCH --export=ALL,HF_TOKEN={},LR=0.1",
    "PGPASSWORD={} psql",
    "MYSQL_PWD='{}' mysql",
    "OPENAI_KEY={} python eval.py",
    "SSHPASS={} sshpass -e scp a host:",
    "DB_PASS={} ./load",
    ": ${{HF_TOKEN:-{}}}",
    "huggingface-cli login --token {}; python train.py",
    "train --password {} --lr 0.1",
    "train db.password={} lr=0.1",
    "java -DapiKey={} -jar a.jar",
    "git clone https://me:{}@host/repo",
    "OSError: cannot reach postgresql://me:{}@db:5432/runs",
    "HTTPError: 401 for url: https://host/x?token={}&page=2",
    "curl -H 'Authorization: Bearer {}' host",
    'curl -H "X-Api-Key: {}" host',
    "curl -s -u me:{} https://host",
    "sshpass -p '{}' ssh host",
    "mysql -u me -p{} runs",
    "echo {} | docker login --password-stdin",
    "Command '['train', '--password', '{}']' returned non-zero exit status 1.",
    "config: {{'lr': 0.1, 'api_key': '{}'}}",
    '{{"clientSecret": "{}", "lr": 0.1}}',
    "os.environ['HF_TOKEN'] = '{}'",
    "  password: {}",
]
_LETTERS = string.ascii_letters + string.digits
# Each of these is a secret wherever it stands: a prefix, the characters that follow it, and how many.
FORMS = [
    ("hf_", string.ascii_letters, 34),
    ("ghp_", _LETTERS, 36),
    ("github_pat_", _LETTERS, 82),
    ("glpat-", _LETTERS, 20),
    ("sk-proj-", _LETTERS + "-_", 74),
    ("sk-ant-api03-", _LETTERS + "-_", 95),
    ("xoxb-1234567890-1234567890-", _LETTERS, 24),
    ("AKIA", string.ascii_uppercase + "234567", 16),
    ("AIza", _LETTERS + "-_", 35),
    ("wandb_v1_", _LETTERS, 77),
    ("npm_", _LETTERS, 36),
    ("eyJ", _LETTERS, 90),
]


def token(chance):
    prefix, letters, count = chance.choice(FORMS)
    return prefix + "".join(chance.choices(letters, k=count))


def plant(chance):
    """A secret, and a line that holds it."""
    if chance.random() < 0.3:
        secret = token(chance)
        return secret, chance.choice(
            ["ValueError: {} is not valid", "login {}", "run id={};", "sbatch -J{}", "b'\\n{}'", "\x1b[31m{}"]
        ).format(secret)
    secret = "".join(chance.choices(_LETTERS, k=chance.randint(8, 40))) + "7x"
    return secret, chance.choice(PLACES).format(secret)


def planted():
    return st.integers().map(random.Random).map(plant)
