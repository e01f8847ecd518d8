from random import Random

from tests.zoo.draw import TABLES, draw, draw_one
from tests.zoo.run import run
from tests.zoo.score import described, score
from tests.zoo.zoo import Miss

SEED = 1
# These rows give every face something to say, and chance picks the rest. `make soak` runs a draw of all the fates.
ROWS = [
    {"fate": "bad key", "closing": "echo", "shape": "array", "launcher": "direct", "sequel": "none"},
    {"fate": "no file", "closing": "echo", "submitter": "submit --wait"},
    {"fate": "GPU memory", "log": "shared", "sequel": "none"},
    {"fate": "no package", "sequel": "rerun as a new job"},
    {"fate": "last save", "sequel": "requeued"},
    {"fate": "segfault", "launcher": "labelled ranks", "sequel": "none"},
    {"fate": "gives up", "layout": "packed", "sequel": "none"},
    {"fate": "quits", "layout": "one program", "shape": "array"},
    {"fate": "NaN"},
    {"fate": "caught", "submitter": "submit --wait"},
    {"fate": "early stop"},
    {"fate": "clean", "chore": "monitor step"},
    {"fate": "retries", "opening": "conda complains"},
    {"fate": "fails once"},
    {"fate": "bad node"},
    {"fate": "R no object", "runner": "R CMD BATCH"},
    {"fate": "R try"},
    {"fate": "Java heap", "sequel": "none"},
    {"fate": "C abort", "layout": "middle of three"},
    {"fate": "C clean", "log": "gzip"},
]


async def test_every_face_is_right_about_a_small_draw(lab):
    lab.needs("full_overlap")
    if lab.admin("sacct", "-anX", "-S", "now-1day"):
        lab.clear_history()
    chance = Random(SEED)
    misses = await run(lab, [draw_one(chance, **rows) for rows in ROWS], patience=60)
    assert not misses, described(misses, with_files=True)


def test_a_large_draw_has_every_row():
    drawn = {row for job in draw(SEED, 300) for row in job.rows.items()}
    assert drawn == {(axis, name) for axis, table in TABLES.items() for name in table}


def test_a_score_forgives_one_miss_in_a_hundred_but_no_false_alarm():
    chance = Random(SEED)
    crashes = [draw_one(chance, fate="bad key") for _ in range(99)]
    healthy = draw_one(chance, fate="clean")

    def is_good(*missed):
        return score([*crashes, healthy], [Miss(job, "outcome", "") for job in missed])[1]

    assert is_good(crashes[0])
    assert not is_good(crashes[0], crashes[1])
    assert not is_good(crashes[0], None)
    assert not is_good(healthy)
