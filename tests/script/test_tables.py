"""Parameters that a script takes from a table, held against real bash, sed and awk."""

import os
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.setup import Table, is_known
from svigil.backend.script.commands import follow
from svigil.backend.script.setup import setup_of
from tests.monitor.queues import task
from tests.script.test_script import NAMING

ID = "$SLURM_ARRAY_TASK_ID"
OPTIONS = "--lr 0.1 --bs 16\n--lr 0.01 --bs 32\n--lr 3e-4 --bs 64\n--lr 1 --bs 8\n"
COLUMNS = "0.1 16\n0.01 32\n3e-4 64\n1 8\n"
CSV = "id,lr,bs\n1,0.1,16\n2,0.01,32\n3,3e-4,64\n4,1,8\n"
COMMANDS = "".join(f"python train.py {line}\n" for line in OPTIONS.splitlines())
TRAIN = "python train.py --lr $LR --bs $BS"
LINE = f'sed -n "{ID} p" t'


def setup(body, table=OPTIONS, index=3, line="sbatch job.sh"):
    running = task(f"12_{index}", raw_id="15", work_dir="/w", submit_line=line)
    tables = {"/w/t": table if isinstance(table, Table) else Table(table)}
    return setup_of(running, f"#!/bin/bash\n{body}\n", {"HOME": "/home/me"}, NAMING, tables)


SPELLINGS = [
    ('ARGS=$(sed -n "${SLURM_ARRAY_TASK_ID}p" t)\npython train.py $ARGS', OPTIONS),
    ('srun -n 1 python train.py $(sed "${SLURM_ARRAY_TASK_ID}q;d" ./t)', OPTIONS),
    (f"A=`head -n {ID} t | tail -1`; cp train.py /tmp; echo python train.py; python train.py $A", OPTIONS),
    (f'N=$(({ID} + 1)); python train.py $(awk "NR==$N" < t)', f"# a sweep\n{OPTIONS}"),
    (f"python train.py $(grep -v '#' t | grep '[a-z]' | tail -n +{ID} | head -n1)", f"# a sweep\n\n{OPTIONS}"),
    (f"mapfile -t ALL < t\npython train.py ${{ALL[$(({ID} - 1))]}}", OPTIONS),
    (f"readarray -t -s 1 ALL < <(cat t); python train.py ${{ALL[{ID}-1]}}", f"options\n{OPTIONS}"),
    (f"IFS=$'\\n'; ALL=($(<t)); unset IFS; python train.py ${{ALL[{ID}-1]}}", OPTIONS),
    (f'if [ -n "{ID}" ]; then A=$({LINE}); else A=$1; fi; python train.py $A', OPTIONS),
    (f"cd sub; F=../t; N=$(wc -l < $F); python train.py $(sed -n $((({ID} + 4) % N))p $F)", OPTIONS),
    (f"if [ {ID} -gt 5 ]; then python train.py --a 1 --b 2 --c 3; else python train.py $({LINE}); fi", OPTIONS),
    (f"{LINE} | xargs -L 1 python train.py", OPTIONS),
    (f'C=$({LINE}); eval "$C"', COMMANDS),
    ('C="`sed \\"${SLURM_ARRAY_TASK_ID}q;d\\" t`"; python -m torch.utils.collect_env; eval "$C"', COMMANDS),
    (f'srun bash -c "$({LINE})"', COMMANDS),
    (f"{LINE} | bash", COMMANDS),
    (f'read -r LR BS <<< "$({LINE})"; {TRAIN}', COLUMNS),
    (f"read LR BS < <({LINE}); python train.py $LR $BS", COLUMNS),
    (f"read LR BS <<END\n$({LINE})\nEND\nexport LR BS; python train.py", COLUMNS),
    (f"{LINE} | while read LR BS; do {TRAIN}; done", COLUMNS),
    (f"set -- $({LINE}); python train.py --lr $1 --bs $2", COLUMNS),
    (f"ROW=($({LINE})); python train.py --lr ${{ROW[0]}} --bs=${{ROW[1]}}", COLUMNS),
    (f"L=$({LINE}); LR=$(echo $L | cut -d' ' -f1); BS=$(awk '{{print $NF}}' <<< $L); solver $LR $BS", COLUMNS),
    (f'IFS=, read -r N LR BS <<< "$(tail -n +2 t | sed -n {ID}\\p)"; {TRAIN}', CSV),
    (f"IFS=, read -ra R < <(grep \"^{ID},\" t | tr -d '\\r'); python train.py lr=${{R[1]}} bs=${{R[2]}}", CSV),
    (f'python train.py $(awk -F, -v id={ID} \'$1 == id {{print "--lr", $2, "--bs=" $3}}\' t)', CSV),
    (f"LR=$(cut -d, -f2 t | sed '1d' | sed '{{'{ID}'!d}}'); BS=$(sed -n \"/^{ID},/s/.*,//p\" t); {TRAIN}", CSV),
    (f'L=$(awk "NR-1=={ID}" t); L=${{L#*,}}; LR=${{L%,*}}; BS=${{L##*,}}; {TRAIN}', CSV),
]
SAVED = {
    "on Linux": lambda text: text,
    "on Windows": lambda text: text.replace("\n", "\r\n"),
    "by Excel": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with blank lines at its end": lambda text: text + "\n\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("body", "table"), SPELLINGS)
def test_a_task_has_the_parameters_of_its_line(body, table, saved):
    found = setup(body, table if "wc -l" in body else SAVED[saved](table))

    assert {name: value for name, value in found.parameters if name[0] != "$"} == {"lr": 3e-4, "bs": 64}
    assert (found.tables, found.parameters_note) == (("/w/t",), "")


def test_the_first_line_of_a_table_from_excel_has_no_mark_in_its_parameters():
    found = setup(f"python train.py $({LINE})", "\ufeff--lr 0.1 --bs 16 \r\n", index=1)

    assert (dict(found.parameters), found.command) == ({"lr": 0.1, "bs": 16}, "python train.py --lr 0.1 --bs 16")


def test_values_without_names_are_numbered():
    assert dict(setup(f"python train.py $({LINE})", COLUMNS).parameters) == {"$1": 3e-4, "$2": 64}
    assert dict(setup(f"solver $({LINE})", COLUMNS).parameters) == {"$1": 3e-4, "$2": 64}


def test_an_option_that_may_be_added_leaves_the_others_known():
    for start, addition, use in [("$(…)", 'A="$A --resume"', "$A"), ("($(…))", "A+=(--resume)", '"${A[@]}"')]:
        found = setup(f"A={start}\nif [ -f last.pt ]; then {addition}; fi\npython t.py {use}".replace("…", LINE))

        assert (dict(found.parameters), found.command) == ({"lr": 3e-4, "bs": 64}, "python t.py --lr 3e-4 --bs 64 …")


def test_a_long_table_fills_a_whole_array():
    table = "".join(f"{number * 2}\n" for number in range(5000))

    assert dict(setup(f"S=($(cat t)); python t.py --seed ${{S[{ID}]}}", table, 4000).parameters) == {"seed": 8000}


def test_a_log_is_named_after_the_line():
    found = setup(f'read LR BS < <({LINE}); {TRAIN} --out runs/$BS > "logs/$LR-$BS.log"', COLUMNS)

    assert found.patterns[0].path == "/w/logs/3e-4-64.log" and "/w/runs/64" in found.folders


@pytest.mark.parametrize(
    ("body", "table", "note"),
    [
        (f"python t.py $({LINE})", Table(problem="t was changed."), "t was changed."),
        (f"read A < <({LINE}); solver $A", Table(problem="t was changed."), "t was changed."),
        (f"python t.py $({LINE})", "--lr 1\n", "t has nothing for this task."),
        (
            f"python t.py $(jq .[{ID}] t)",
            "",
            "svigil cannot work out `jq .[${SLURM_ARRAY_TASK_ID}] t` without running it.",
        ),
        (
            "while read A; do python t.py $A; done < t",
            "",
            "Its script reads a file in a loop, which svigil does not follow.",
        ),
        (f"solver $(head -{ID} $LIST)", "", "The name of a file that its script reads is settled only when it runs."),
        ("python t.py --lr $LR --bs 8", "", "The value of lr is settled only when its script runs."),
        ("for s in 1 2; do python t.py --seed $s; done", "", "Its script runs t.py in several ways."),
        ("python t.py", "", "Its script gives its program no named parameters."),
        ("python t.py --lr 1 --out $(date +%s)", "", ""),
    ],
)
def test_parameters_that_are_not_known_have_a_reason(body, table, note):
    assert setup(body, table).parameters_note == note


@pytest.mark.parametrize(
    "body",
    [
        "export WANDB_API_KEY=$(cat t); python t.py",
        "python t.py --key $(awk '{print $2}' t)",
        "read KEY < t",
        f"KEY=$(sed -n {ID}\\p ~/.keys)",
    ],
)
def test_a_file_that_is_no_table_is_not_asked_for(body):
    assert setup(body, Table()).tables == ()


@pytest.mark.parametrize(
    ("body", "command", "program"),
    [
        (f"cd src; srun -n 2 python -u train.py $(cd ..; {LINE})", "python -u train.py …", "/w/src/train.py"),
        (
            f"torchrun --standalone a/b.py $({LINE}) > x.log",
            "torchrun --standalone a/b.py --lr 3e-4 --bs 64",
            "/w/a/b.py",
        ),
        (
            f"python -m vit.train --note 'a $b' --seed {ID}",
            "python -m vit.train --note 'a $b' --seed 3",
            "/w/vit/train.py",
        ),
        ("/usr/bin/env python t.py --lr 1", "python t.py --lr 1", "/w/t.py"),
        ("module load x; mpirun solver -n $N; rm -r a b c d e f", "mpirun solver -n …", ""),
        ("python t.py --api-key 5f4dcc3b5aa765d61d8327deb882cf99", "python t.py --api-key '<withheld>'", "/w/t.py"),
    ],
)
def test_the_command_line_is_shown_as_it_ran(body, command, program):
    assert (setup(body).command, setup(body).program) == (command, program)


CELLS = ["1", "2", "03", "3", "3.0", "0.01", "1e-4", "-5", "adam", "a b", "", " x", "--lr", "é", "a=b", '"q"', "#c"]
PICKERS = [
    'sed -n "${I}p"',
    'sed "${I}q;d"',
    'sed "$I!d"',
    'sed -n -e "$I{p;q}"',
    'sed -n "$I,+1 p"',
    'sed -n "$((I + 1)){s/ /_/g;p;}"',
    "sed -n '$p'",
    "head -n $I",
    "head -$I",
    "head -n -$I",
    "tail -n +$I",
    "tail -$I",
    'awk "NR==$I"',
    "awk -v n=$I 'FNR == n + 1 { print; exit }'",
    "awk -F'§' -v n=$I '$1 == n { print $2 }'",
    "awk -F'§' -v n=$I 'NR > 1 && n == $2 { print $1 \"-\" $NF, NF }'",
    'awk -v n=$I \'BEGIN { FS = "§"; OFS = "+" } NR == 1 { next } { if (NR <= n) print $(NF), $1 * 2 }\'',
    'awk -F\'§\' "NR==$I {gsub(/a/, \\"b\\", \\$1); printf \\"%s|%d\\\\n\\", \\$0, \\$1}"',
    "awk -F'§' '$1 == \"'$I'\" || /^a/'",
    'grep "^$I§"',
    "grep -w -m1 $I",
]
TIDIERS = [
    "cat",
    "head -1",
    "tail -n 1",
    "cut -d'§' -f2",
    "cut -d '§' -f 1,3-",
    "cut -s -f-2 -d'§'",
    "cut -f1",
    "cut -d\\; -f2",
    "tr -d '\\r'",
    "tr '§' ' '",
    "tr -s ' '",
    "tr a-z A-Z",
    "tr -d '[:space:]'",
    "tr '\\n' ,",
    "xargs",
    "rev",
    "wc -l",
    "sed 1d",
    "sed 's/\\r$//'",
    "sed -E 's/([0-9]+)\\.(.)/\\2&\\1/'",
    "sed '/^[[:space:]]*$/d; s|^ *||'",
    "sed 's/§/ --x /g'",
    "grep -v '^#'",
    "grep -vE '^\\s*(#|$)'",
    "awk NF",
    "awk '{print $2}'",
    "awk '!/^#/ { sub(/\\r$/, \"\"); print $1, $3 }'",
    "awk -F'[,;]' '$1 !~ /a/ {print $NF}'",
]
USES = [
    "show $(…)",
    'X=$(…); show "$X" "${X%$\'\\r\'}"',
    'IFS=\'§\' read -r A B <<< "$(…)"; show "$A" "$B"',
    'read A B C < <(…); show "$A" "$B" "$C"',
    'IFS=" §" read -r A < <(…); show "$A"',
    'IFS= read -r A < <(…); show "$A"',
    'IFS=\'§\' read -ra R <<< "$(…)"; show "${R[@]}" ${#R[@]}',
    'mapfile -t R < <(…); show "${R[0]}" "${R[1]}" ${#R[@]}',
    "OLD=$IFS; IFS='§'; R=($(…)); IFS=$OLD; show \"${R[@]}\" ${R[0]}",
]


def drawn(draw):
    separator = draw.choice(",; \t")
    rows = (draw.choices(CELLS, k=draw.choice([0, 1, 3, 3, 3, 4])) for _ in range(draw.randint(1, 7)))
    end = draw.choice(["\n", "\n", "\r\n"])
    table = draw.choice(["", "", "\ufeff"]) + end.join(map(separator.join, rows)) + draw.choice([end, end, ""])
    first, *rest = [draw.choice(PICKERS), *draw.choices(TIDIERS, k=draw.randint(0, 2))]
    first = draw.choice([f"{first} t", f"{first} < t", f"cat t | {first}", f"{draw.choice(TIDIERS)} < t | {first}"])
    body = draw.choice(USES).replace("…", " | ".join([first, *rest])).replace("§", separator)
    return f"I={ID}; {body}", table, str(draw.randint(1, 5))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TABLE_SEEDS", "3"))))
def test_the_words_are_those_that_bash_gives(seed, tmp_path):
    draw = random.Random(seed)
    known = 0
    for _ in range(150):
        body, table, index = drawn(draw)
        (tmp_path / "t").write_bytes(table.encode())
        real = subprocess.run(
            ["bash", "-c", f"show() {{ printf '%s\\0' show \"$@\"; }}; {body}"],
            cwd=tmp_path,
            env={"SLURM_ARRAY_TASK_ID": index, "PATH": os.defpath},
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )

        variables = {"SLURM_ARRAY_TASK_ID": (index,), "PWD": ("/w",)}
        words = follow(body, variables, {"/w/t": Table(table)}).commands[-1].argv

        if is_known("".join(words)):
            known += 1
            assert list(words) == real.stdout.decode().split("\0")[:-1], (body, table, index)
    assert known >= 120


@given(
    st.sampled_from(["sed -n", "sed -E", "awk", "awk -v", "awk -F", "cut -f", "tr", "head -n", "grep -E", "tail -n"]),
    st.lists(
        st.sampled_from([*'{}()[]/\\$^*+?|&!~=<>,;%-" \n019psdqa', "NR", "print", "printf", "gsub", "if", "1e999"])
    ),
)
def test_any_program_of_a_filter_gives_words_or_a_reason(program, pieces):
    found = setup(f"python t.py $(sed -n 1,{ID}\\p t | {program} '{''.join(pieces)}')", CSV)

    assert found.parameters or found.parameters_note
