"""What can befall a program. These rows are the truth of a job, so never bend one to what svigil says."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fate:
    """The last fields are pieces of code, which `programs.py` puts into the program of that language."""

    outcome: str
    cause: str | None = None
    quote: str = ""  # The evidence has to hold this part of the error. With none, only the counter may give it away.
    last_words: str = ""  # What it prints before it exits with 1, in no form that is known as an error.
    language: str = "Python"
    all_ranks: bool = False
    hangs: bool = False
    is_slow: bool = False
    pauses: bool = False  # It is healthy, and silent for as long as a job that hangs.
    may_lack_memory: bool = False  # Nobody can tell its end from a kill for memory.
    healed_by: str = ""  # Only its first run fails, and this is what runs it again.
    options: str = ""  # These go to the interpreter.
    first: str = ""
    does: str = ""  # This runs in the loop, whenever `when` holds.
    when: str = "n == 14"
    between: str = ""  # This runs after the third epoch.
    last: str = ""

    @property
    def times_out(self) -> bool:
        return self.hangs or self.is_slow

    @property
    def is_busy(self) -> bool:
        return "work(" in self.does + self.last

    @property
    def is_long(self) -> bool:
        return self.times_out or self.pauses

    @property
    def dies(self) -> bool:
        """Whether the program ends with a signal, or with an exit code other than 0."""
        return self.outcome == "failed" and not self.times_out


HANG = "threading.Event().wait()"
HUNG = {"all_ranks": True, "hangs": True}
PAUSES = {"all_ranks": True, "pauses": True}
PYTHON = {
    "clean": Fate("succeeded"),
    "caught": Fate("succeeded", does="guarded()"),
    "retries": Fate("succeeded", does="logging.error('upload failed: Connection reset by peer; retrying in 1 s')"),
    "error words": Fate("succeeded", last="print('test error: 0.031, 0 failed samples')"),
    "early stop": Fate("succeeded", between="print('No improvement for 2 epochs, stopping'); return", all_ranks=True),
    "spike": Fate("succeeded", does="loss = 40.0", all_ranks=True),
    "long spike": Fate("succeeded", does="loss = 900 / 2 ** (n - 14)", when="14 <= n < 25", all_ranks=True),
    "negative loss": Fate("succeeded", does="loss = 3.0 - 2.5 * n", when="True", all_ranks=True),
    "large loss": Fate("succeeded", does="loss = 9e5 / n", when="True", all_ranks=True),
    "fails once": Fate(
        "succeeded",
        healed_by="the script",
        does="if is_first_try(): raise ConnectionResetError(104, 'Connection reset by peer')",
    ),
    "bad node": Fate(
        "succeeded", healed_by="recovery", first="if is_first_try(): print('No GPU answers here'); sys.exit(77)"
    ),
    "bad key": Fate("failed", "exception", "KeyError", does="{}['labels']"),
    "no package": Fate("failed", "missing_module", "einops_x", first="import einops_x"),
    "no file": Fate("failed", "missing_file", "vocab.txt", does="open('vocab.txt')"),
    "GPU memory": Fate(
        "failed",
        "gpu_oom",
        "out of memory",
        does="raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')",
    ),
    "last save": Fate("failed", "disk_full", "No space left", last="os.write(os.open('/dev/full', os.O_WRONLY), b'x')"),
    "segfault": Fate("failed", "segfault", does="ctypes.string_at(0)"),
    "killed": Fate("failed", may_lack_memory=True, does="os.kill(os.getpid(), 9)"),
    "gives up": Fate("failed", last_words="shard 7 has 0 rows", does="sys.exit('shard 7 has 0 rows; giving up')"),
    "quits": Fate("doubtful", does="return", all_ranks=True),
    "NaN": Fate("doubtful", "nan_loss", does="loss = float('nan')", when="n >= 14", all_ranks=True),
    "explodes": Fate("doubtful", "nan_loss", does="loss = 1.7 ** (n - 13)", when="n >= 14", all_ranks=True),
    "slow": Fate("failed", "time_limit", does="time.sleep(8)", when="True", all_ranks=True, is_slow=True),
    "hangs in an epoch": Fate("failed", "time_limit", does=HANG, **HUNG),
    "hangs after an epoch": Fate("failed", "time_limit", between=HANG, **HUNG),
    "hangs at exit": Fate("failed", "time_limit", last=HANG, **HUNG),
    "spins in an epoch": Fate("failed", "time_limit", does="work(999)", **HUNG),
    "long first evaluation": Fate("succeeded", does="work(135)", when="n == 9", **PAUSES),
    "long last evaluation": Fate("succeeded", last="work(135)", **PAUSES),
    "uneven evaluations": Fate(
        "succeeded", does="time.sleep(75 if n == 25 else 30)", when="n in (9, 17, 25)", **PAUSES
    ),
    "long checkpoint": Fate(
        "succeeded", between="print('Saving a checkpoint to ckpt/', flush=True); time.sleep(135)", **PAUSES
    ),
    "slow first step": Fate("succeeded", does="time.sleep(135)", when="n == 1", **PAUSES),
    "uneven items": Fate("succeeded", does="work({4: 15, 14: 40, 27: 80}.get(n, 0))", when="True", **PAUSES),
    "busy loop": Fate("succeeded", does="work(3.4)", when="True", **PAUSES),
}
R = {
    "R clean": Fate("succeeded", language="R"),
    "R try": Fate("succeeded", language="R", does="try(solve(matrix(0, 2, 2))); as.integer('n/a')"),
    "R no object": Fate("failed", "exception", "'counts' not found", language="R", does="summary(counts)"),
    "R no package": Fate("failed", "missing_module", "no package called", language="R", first="library(SeuratX)"),
    "R no file": Fate("failed", "missing_file", "cannot open", language="R", does="read.csv('samples.csv')"),
    "R lost worker": Fate(
        "doubtful",
        quote="did not deliver a result",
        language="R",
        last="fits <- parallel::mclapply(1:2, \\(i) if (i == 2) tools::pskill(Sys.getpid(), 9) else i, mc.cores = 2)",
    ),
}
JAVA = {
    "Java clean": Fate("succeeded", language="Java"),
    "Java caught": Fate(
        "succeeded",
        language="Java",
        does='try { Integer.parseInt("n/a"); } catch (NumberFormatException e) { e.printStackTrace(); }',
    ),
    "Java null": Fate(
        "failed", "exception", "NullPointerException", language="Java", does='System.getenv("GENOME").length();'
    ),
    "Java heap": Fate(
        "failed", "host_oom", "Java heap space", language="Java", options="-Xmx64m", does="reads = new long[50000000];"
    ),
}
C = {
    "C clean": Fate("succeeded", language="C", last='printf("L2 error norm: 3.1e-07\\n");'),
    "C segfault": Fate("failed", "segfault", language="C", does="*(volatile int *)0 = 1;"),
    "C abort": Fate("failed", quote="Assertion", language="C", does="assert(loss < 0);"),
    "C gives up": Fate(
        "failed",
        last_words="mesh has 0 cells",
        language="C",
        does='fprintf(stderr, "mesh has 0 cells in block 7\\n"); exit(1);',
    ),
}
FATES = PYTHON | R | JAVA | C
