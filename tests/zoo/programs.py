"""One small program in each language. It counts to 40, and meets its fate if it is the chosen one.

The chosen one is task 1 of an array, rank 1 of several, and the run whose argument is `train`. The others are healthy.
"""

from dataclasses import dataclass
from string import Template

from tests.zoo.fates import Fate

PYTHON = """\
import ctypes, logging, os, sys, threading, time, traceback
logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(message)s")
rank, ranks = int(os.getenv("SLURM_PROCID", 0)), int(os.getenv("SLURM_STEP_NUM_TASKS", 1))
chosen = os.getenv("SLURM_ARRAY_TASK_ID", "1") == "1" and sys.argv[1:] in ([], ["train"])
chosen = chosen and ($all_ranks or rank == min(1, ranks - 1))
n = 0
def batches(epoch):
    if rank > 0 or not $has_bar:
        return range(1, 9)
    from tqdm import tqdm
    return tqdm(range(1, 9), desc=f"Epoch {epoch}/5")
def is_first_try():
    return not os.path.exists("tried") and open("tried", "w")
def work(seconds):
    # It keeps only a part of one CPU busy, so that many jobs fit on a small machine.
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        began, used = time.monotonic(), time.process_time()
        while rank == 0 and time.process_time() < used + 0.05:
            pass
        time.sleep(max(0, began + 0.2 - time.monotonic()))
def guarded():
    try:
        1 / 0
    except ZeroDivisionError:
        traceback.print_exc()
        print("skipped one batch")
def train():
    global n
    for epoch in range(1, 6):
        for batch in batches(epoch):
            n += 1
            loss = 2 / (1 + n / 10)
            time.sleep(0.05)
            if chosen and $when:
                $does
            if rank == 0:
                $prints
        if chosen and epoch == 3:
            $between
if chosen:
    $first
train()
if chosen:
    $last
open("results.json", "w").write("{}")
"""
R = """\
chosen <- Sys.getenv("SLURM_ARRAY_TASK_ID", "1") == "1" && all(commandArgs(TRUE) == "train")
if (chosen) { $first }
for (n in 1:40) {
  loss <- 2 / (1 + n / 10)
  Sys.sleep(0.05)
  if (chosen && $when) { $does }
  $prints
}
if (chosen) { $last }
cat("{}", file = "results.json")
"""
JAVA = """\
public class Work {
    static long[] reads;
    public static void main(String[] args) throws Exception {
        boolean chosen = System.getenv().getOrDefault("SLURM_ARRAY_TASK_ID", "1").equals("1")
            && (args.length == 0 || args[0].equals("train"));
        if (chosen) { $first }
        for (int n = 1; n <= 40; n++) {
            double loss = 2 / (1 + n / 10.0);
            Thread.sleep(50);
            if (chosen && $when) { $does }
            $prints
        }
        if (chosen) { $last }
        java.nio.file.Files.writeString(java.nio.file.Path.of("results.json"), "{}");
    }
}
"""
C = """\
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int variable(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
int main(int argc, char **argv) {
    int rank = variable("SLURM_PROCID", 0), ranks = variable("SLURM_STEP_NUM_TASKS", 1);
    int chosen = variable("SLURM_ARRAY_TASK_ID", 1) == 1 && (argc == 1 || !strcmp(argv[1], "train"));
    chosen = chosen && rank == (ranks > 1);
    setlinebuf(stdout);
    if (chosen) { $first }
    for (int n = 1; n <= 40; n++) {
        double loss = 2 / (1 + n / 10.0);
        usleep(50000);
        if (chosen && $when) { $does }
        if (rank == 0) { $prints }
    }
    if (chosen) { $last }
    fputs("{}", fopen("results.json", "w"));
}
"""


@dataclass(frozen=True)
class Language:
    file: str
    template: str
    build: str = ""
    nothing: str = ""  # The statement that stands where a fate has no code.
    has_ranks: bool = False


LANGUAGES = {
    "Python": Language("work.py", PYTHON, nothing="pass", has_ranks=True),
    "R": Language("work.R", R),
    "Java": Language("Work.java", JAVA, build="javac -J-XX:TieredStopAtLevel=1 Work.java"),
    "C": Language("work.c", C, build="gcc -o work work.c", has_ranks=True),
}

# How a program tells of its progress, in each language that has the style.
STYLES = {
    "steps": {
        "Python": 'print(f"step {n}/40 loss {loss:.4f}")',
        "R": 'cat(sprintf("step %d/40 loss %.4f\\n", n, loss))',
        "Java": 'System.out.printf("step %d/40 loss %.4f%n", n, loss);',
        "C": 'printf("step %d/40 residual %.4f\\n", n, loss);',
    },
    "logging": {
        "Python": 'logging.info(f"epoch {epoch}/5 | batch {batch}/8 | loss={loss:.4f}")',
        "R": 'message(Sys.time(), " Iteration ", n, " of 40")',
        "Java": 'System.err.printf("INFO  %tT ProgressMeter - Processed %d/40 batches%n", new java.util.Date(), n);',
    },
    "brackets": {"Python": 'print(f"Epoch: [{epoch}/5][{batch}/8]\\tLoss {loss:.4f} ({loss:.4f})")'},
    "tqdm": {"Python": 'batch == 8 and print(f"epoch {epoch}: train loss {loss:.4f}")'},
    "mute": dict.fromkeys(LANGUAGES, ""),
}


@dataclass(frozen=True)
class Runner:
    language: str
    command: str
    buffers: bool = False  # What it has printed is lost if it is killed.


RUNNERS = {
    "python3": Runner("Python", "python3 work.py {argument}", buffers=True),
    "python3 -u": Runner("Python", "python3 -u work.py {argument}"),
    "Rscript": Runner("R", "Rscript work.R {argument}"),
    "R CMD BATCH": Runner("R", "R CMD BATCH --no-save work.R"),
    "R CMD BATCH to a file": Runner(
        "R", 'R CMD BATCH --no-save "--args {argument}" work.R logs/$SLURM_JOB_ID{suffix}.Rout'
    ),
    "java": Runner("Java", "java {options} -cp . Work {argument}"),
    "compiled": Runner("C", "./work {argument}"),
}


def source_of(fate: Fate, style: str) -> str:
    language = LANGUAGES[fate.language]
    pieces = {name: getattr(fate, name) for name in ("first", "does", "when", "between", "last")}
    pieces["prints"] = STYLES[style][fate.language]
    pieces = {name: code or language.nothing for name, code in pieces.items()}
    return Template(language.template).substitute(pieces, all_ranks=fate.all_ranks, has_bar=style == "tqdm")
