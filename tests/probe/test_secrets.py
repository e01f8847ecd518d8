import shlex
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.probe.secrets import WITHHELD, digest, is_secret, mask, mask_words, masked
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.submissions import Submission
from tests.planted import PLACES, planted

KEY = "9f2Ab41c07d35e68a1b0c9d8e7f6a5b4"


@pytest.mark.parametrize("secret", [KEY, "hunter22", "S3cr3t!pw"])
@pytest.mark.parametrize("line", PLACES)
def test_a_secret_is_known_by_its_place_and_the_rest_stays(line, secret):
    assert mask(line.format(secret)) == line.format(WITHHELD)


@pytest.mark.parametrize(
    "line",
    [
        "wandb login --relogin {}",
        "git clone https://{}@github.com/lab/repo",
        "curl https://hooks.slack.com/services/{} -d done",
        "https://discord.com/api/webhooks/{}",
        "azcopy copy 'https://lab.blob.core.windows.net/a?sv=2024&sig={}&sp=r' .",
        "export RUN_KEY={}",
        "TOKEN_FOR_UPLOAD={}",
        "wandb.login(key='{}')",
    ],
)
def test_a_generated_value_is_a_secret_under_a_vaguer_name_too(line):
    assert mask(line.format(KEY)) == line.format(WITHHELD)


@given(planted())
def test_a_planted_secret_never_survives_and_masking_again_changes_nothing(each):
    secret, line = each
    for text in (line, f"RuntimeError: could not log in\n  {line}\n", repr([line])):
        assert secret not in mask(text)
        assert mask(mask(text)) == mask(text)
    assert secret not in str(masked({"a": [{"b": line}], line: 1}))


@pytest.mark.parametrize(
    "line",
    [
        "export HF_TOKEN=$(cat ~/.token)",
        'export WANDB_API_KEY="$MY_KEY" PGPASSWORD=${DB_PASSWORD} API_KEY=`cat key`',
        "git clone https://me:$TOKEN@host/repo https://me@host/repo ssh://git@host:2222/repo",
        "train --credentials keys/gcp.json --tokenizer=sentencepiece --max_tokens 4096000 --eos_token=endoftext",
        "train --use_auth_token --output_dir hf_llama_finetune_run_2024 --secret=false --no-password host",
        "# the token counts are logged",
        "TOKEN_BUDGET=50000 METRIC_KEY=val_acc SORT_KEY=eval/top1_acc LABEL_KEY=cell_type KEY=layer4 python a.py",
        "train --eos_token '</s>' --pad_token [PAD] --stop-token '<|im_end|>' --instance_token sksdog --token 50000",
        '--export=ALL,LR=0.1,TAG="a b",FIRST_PASS=true,RENDER_PASS=diffuse,PW=pw.x',
        "apptainer run docker://ubuntu:22.04@sha256:" + "0f" * 32,
        "pip install git+https://host:8443/lab/repo@main",
        "ls /scratch/hf_cache/hub/snapshots/" + "0f3a" * 10,
        "KeyError: 'password'",
        "{'mean_token_accuracy': 0.8620776236057281, 'loss_token': 0.1234567890123}",
        """[ "x$password" = "x" ] || echo "password='$DB_PASS'" > my.cnf""",
        "SyntaxError: Unexpected token: export",
        "me@host's password: Permission denied, please try again.",
        'Missing key(s) in state_dict: "encoder.layer.0.attention.self.key.weight". Unexpected key: model.0.bias',
        "    login(token=token, password=args.password)",
        '    client = OpenAI(api_key=os.environ["OPENAI_API_KEY"])',
        "step 120 | time_per_token=0.00312 | tokens/s: 412345 | forward pass: 120.5ms | pass@1: 0.312",
        "from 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 import sk-learn-is-not-the-package-name",
        "primer ACCAGTTGACCAGTAGGCAT; commit 9f2ab41c07d35e68a1b0c9d8e7f6a5b49f2ab41c; PWD=/home/me OLDPWD=/",
        "mysql -u me -p db; mkdir -p logs; curl -u $USER:$PASSWORD host; sshpass -f file ssh -p 2222 host",
        "AuthType = auth/munge\nAuthInfo = (null)\nAuthAltParameters = jwt_key=/var/spool/jwt_hs256.key",
    ],
)
def test_what_only_looks_like_a_secret_stays(line):
    assert mask(line) == line


def test_a_private_key_keeps_its_lines():
    body = ["".join(string.ascii_letters[start:] + string.digits) for start in range(3)]
    lines = ["cat > id <<END", "-----BEGIN OPENSSH " + "PRIVATE KEY-----", *body, "QUJD==", "-----END", "END"]

    assert mask("\n".join(lines)).split("\n") == [*lines[:2], *[WITHHELD] * 4, *lines[-2:]]


@pytest.mark.parametrize(
    "line",
    [
        "train --password {} --lr 0.1",
        "train --db-password={} 'a b'",
        "curl -s -u me:{} host",
        "sshpass -p {} ssh host",
        "sbatch --export=ALL,HF_TOKEN={},LR=0.1 a.sh",
    ],
)
def test_a_command_keeps_its_words(line):
    assert mask_words(shlex.split(line.format("hunter22"))) == shlex.split(line.format(WITHHELD))


def test_a_password_with_spaces_is_masked_whole():
    assert mask_words(["--password", "a b c", "--password=d e"]) == ["--password", WITHHELD, f"--password={WITHHELD}"]
    assert mask("PGPASSWORD='a b c' psql") == f"PGPASSWORD='{WITHHELD}' psql"


@given(st.text("ab-_=: \"'\\@/$<>,;\n", max_size=30), st.sampled_from(["password", "--token", "://", "curl -u"]))
def test_any_text_keeps_its_lines(text, word):
    line = f"{text[:9]}{word}{text[9:]}"
    assert mask(line).count("\n") == line.count("\n")


def test_a_digest_tells_a_changed_secret_and_is_salted_and_survives_masking():
    first = digest("hunter22")

    assert digest("hunter22", like=first) == first != digest("hunter23", like=first)
    assert digest("hunter22") != first and not is_secret("HF_TOKEN", first)


def test_a_withheld_script_is_run_again_only_from_a_true_copy():
    script = f"#!/bin/sh\nexport HF_TOKEN={KEY}\n"
    record = Submission.of(Request(script=script, directory="/work"))

    assert KEY not in repr(record)
    assert record.request(copies=[f"{script}edited\n", script]).script == script
    assert record.request(copies=[f"{script}edited\n", script.replace(KEY, f"{KEY}; edited")]).script == ""
    assert not record.had_another_secret(script) and record.had_another_secret(script.replace(KEY, KEY[::-1]))


@pytest.mark.parametrize(("secret", "is_restored"), [("hunter22", True), ("hunter 22", False), ("hunter??", False)])
def test_a_withheld_word_is_taken_from_accounting_only_where_that_is_certain(secret, is_restored):
    options = {"export": f"ALL,TAG=a b,PGPASSWORD={secret}"}
    request = Request(script="#!/bin/sh\n", directory="/", options=options, arguments=("c d", "--password", secret))
    line = " ".join(["sbatch", "--parsable", *request.option_words, "/files/job.sh", *request.arguments])

    again = Submission.of(request).request(line)

    assert (again.arguments == request.arguments) is is_restored
    assert again.options == options or (WITHHELD in again.options["export"] and not is_restored)
