"""The built-in rules. The first one that fits a line decides it.

A rule fits a line that holds one of its words, exactly as spelled, and in which its pattern is found, if it has one.
The words are all that the login host searches for, so they should be rare in a healthy log.
"""

import re
from enum import Enum, IntEnum, auto

from msgspec import Struct

from svigil.backend.model.findings import Cause
from svigil.backend.probe.logs.loglines import STEPD


class Severity(IntEnum):
    """How much a line says about why a run failed."""

    WARNING = -1  # it went on without its GPU
    NOTE = 0  # an error that programs often outlive
    ECHO = 1  # a launcher's word that something else failed
    HINT = 2  # names a cause, but a script may carry on after it
    PEER = 3  # what follows a death: an abort, or the complaints of the other ranks
    KILL = 4
    CRASH = 5
    NAN = 6
    CAUSE = 7
    USERS = 8
    STOP = 9  # Slurm ended the job; it may have been hanging after an error
    VERDICT = 10  # Slurm ended the job, and whatever else went wrong followed from that


class Block(Enum):
    """Where the message is, of an error that spans several lines."""

    BELOW = auto()
    ABOVE = auto()
    ABORT = auto()  # above, if the program gave one
    BOX = auto()
    PROCESS = auto()  # Nextflow's report
    RULE = auto()  # Snakemake's


class Rule(Struct, frozen=True):
    cause: Cause | None
    severity: Severity
    words: tuple[str, ...]
    pattern: str = ""
    block: Block | None = None
    advice: str | None = None  # of the user's own rule


ERROR = ("rror", "RROR")
FATAL = ("Fatal", "fatal", "FATAL")
NAN = ("nan", "NaN", "NAN", "Nan", " inf", "=inf", ":inf", "-inf", " Inf")
# What launchers put before a line: `12: `, `[rank3]:`, `[1,0]<stderr>:`, `(Worker pid=7)`. Rules see it without.
# One launcher may start another, and then the line has the prefix of each.
_TAG = r"\[[\w:,@.-]{0,60}\d\](?:<std\w+>)?: ?|\([\w=\[\]]{1,60} pid=[^)]{1,40}\) "
LAUNCHER = rf"(?: {{0,4}}\d{{1,5}}: |(?:[\w.-]{{1,60}}:|\[\d{{1,5}}\]) (?=\[rank\d)|{_TAG})(?:{_TAG}){{0,3}}"
# Where a message may begin: after another such prefix, a logger's name or a time.
START = r"(?:^|\](?:<std\w+>)?:?|\):?|^\s*[\w.-]+:|\s[-|])\s*"
# The name of a training loss.
_LOSS = (
    r"(?<![a-z_/-])(?<!val )(?<!valid )(?<!validation )(?<!eval )(?<!test )(?<!best )(?<!min )"
    r"(?<!lowest )(?<!previous )(?!val|eval|test|best|min(?!i-?b)|max|dev|lowest|prev)"
    r"(?:[a-z_/-]{0,24}loss(?:es|\d|[_/](?!scale|val|weight)\w{1,16})?|cost|train(?:ing)?[_/ ]r?m[sa]e)"
    r"(?: ?\(train\w*\)| (?:at|after) \w+ \d+)?"
)
_EQUALS = r"['\"]?(?:\s{0,32}[:=|]\s{0,12}|\s{1,12})(?:tensor\(|\[|['\"])?"
_NAN = r"[-+]?(?:nan|inf(?:inity)?)\b(?! *-+>| to )"
_MEASURED = r"[ :=]*[-+]?\d*\.\d"  # after "error", it makes that the name of a metric
_PATH = r"(?:/[\w.-]{1,80}/?|\w\.[a-z]\w{0,4})"  # the end of a path
_MATLAB = r"^(?:>> )*\{?"  # its prompts, and the brace that opens an error
_CANNOT = r"(?:can ?not|can't|could ?not|couldn't|unable to|fail(?:ed)? to)"
# Why a file that is there cannot be opened.
_IS_THERE = (
    r"(?!.*(?:denied|signature|truncated|\block|stale|too many|read-only|input/output|corrupt|format|header|is a dir"
    r"|already|exists\b))"
)
_PERL = r" at \S+\.p[lm] line \d+"  # how a message ends, whether Perl warns or dies
BORDER = r"[|*#!\u2502\u2551]"
_FATAL_BOX = ("I REFUSE TO CONTINUE", "[ABORT]", "EEEEEEE  RRRRRR")


def _words(cause: Cause | None, severity: Severity, *words: str, block: Block | None = None) -> Rule:
    return Rule(cause, severity, words, block=block)


RULES = (
    # Slurm's own notices.
    _words(Cause.HOST_OOM, Severity.VERDICT, "oom-kill event", "oom_kill event", ": Out Of Memory"),
    Rule(Cause.HOST_OOM, Severity.VERDICT, ("memory limit",), r"[Ee]xceeded (?:\w+ )?memory limit(?! at some point)"),
    _words(Cause.NODE_FAILURE, Severity.VERDICT, "DUE TO NODE FAIL", "error: Node failure on"),
    _words(Cause.PREEMPTED, Severity.VERDICT, "DUE TO PREEMPTION"),
    _words(Cause.TIME_LIMIT, Severity.STOP, "DUE TO TIME LIMIT", "PBS: job killed: walltime", "TERM_RUNLIMIT"),
    _words(Cause.EXCEPTION, Severity.ECHO, "DUE TO TASK FAILURE"),
    Rule(Cause.CANCELLED, Severity.STOP, ("CANCELLED AT",), r"\*\*\* JOB "),
    Rule(Cause.CANCELLED, Severity.ECHO, ("CANCELLED AT",), r"\*\*\* STEP "),
    Rule(
        None,
        Severity.WARNING,
        (
            *("CPU instead", "ack to cpu", "ack to CPU", "CUDA initialization: "),
            *("Detection of GPUs failed", "GPU detection"),
        ),
        r"[Rr]un(?:ning)? on (?:the )?CPU instead|Detection of GPUs failed|UserWarning: CUDA initialization: "
        r"|NOTE: .{0,30}(?:[Ee]rror.{0,30} GPU detection|GPU detection failed)|Can ?not use GPU.*fall back to CPU"
        r"|(?i:(?:no gpu|gpu may be present|(?:cuda|gpus?) (?:is |are )?(?:not |un)available).*falling back to cpu)",
    ),
    _words(Cause.EXCEPTION, Severity.CRASH, *_FATAL_BOX, block=Block.BOX),
    # Launchers, whose reports quote signals and other errors.
    Rule(
        Cause.CANCELLED,
        Severity.ECHO,
        ("KeyboardInterrupt", "SignalException"),
        START + r"[\w.]*(?:Interrupt|Exception)",
    ),
    _words(Cause.CANCELLED, Severity.ECHO, "by signal: Terminated", "forcing job termination"),
    Rule(
        Cause.GPU_OOM,
        Severity.CAUSE,
        ("ut of memory", "OutOfMemory", "OUT_OF_MEMORY", "ALLOC_FAILED", "RESOURCE_EXHAUSTED", "OOM when", *ERROR),
        r"(?i:\b(?:cuda|hip|xpu|mps|gpu|cudnn|cublas|c10)[^.]{0,60}out.?of.?memory"
        r"|out of memory (?:error )?on (?:device|gpu)|out_of_memory: CUDA|cudaSuccess.{0,20}out of memory)"
        r"|torch\.(?:cuda\.)?OutOfMemoryError|cupy\S*OutOfMemory|_STATUS_ALLOC_FAILED|(?:cuda|hip)ErrorMemoryAllocation"
        r"|OOM when allocating|RESOURCE_EXHAUSTED: (?:Out of memory|.*allocat)|Resource exhausted: Out of memory"
        r"|No available memory for the cache blocks|Out of GPU memory|Free memory on device .{0,60} is less than"
        r"|Error allocating \d+ bytes of device memory|Error: .*Dst tensor is not initialized"
        r"|(?i:error.{0,80}(?:(?:cuda|gpu).{0,60}(?:not enough|insufficient) memory"
        r"|(?:not enough|insufficient) (?:gpu|device) memory|to allocate .{0,30} on (?:the )?(?:gpu|device)))"
        r"|larger than the (?:available|maximum number of tokens that can be stored in) KV cache"
        r"|ResourceExhaustedError:(?:\s+Graph exec|.*failed to a)|failed to allocate memory.*\b(?:Cuda|HIP)",
    ),
    Rule(
        Cause.HOST_OOM,
        Severity.CAUSE,
        ("shared memory", *ERROR),
        r"(?:insufficient|out of|unable to (?:allocate|open)) shared memory(?!:)|unable to write to file </torch_",
    ),
    Rule(
        Cause.HOST_OOM,
        Severity.CAUSE,
        (
            *("bad_alloc", "not allocate memory", "ut of memory", "insufficient virtual memory", "memory exhausted"),
            *("memory pressure (OOM)", "bytes failed", "memory quota", "ould exceed memory", "ient memory for"),
            *(*ERROR, *FATAL),
        ),
        r"MemoryError\b|std::bad_alloc|[Cc]an(?:no|')t allocate (?:memory|vector)|insufficient virtual memory"
        r"|DefaultCPUAllocator|killed by signal: Killed|killed due to (?:the node running low on )?memory"
        r"|exceeded its memory quota|Allocation would exceed memory|GC overhead limit|exceeds maximum array size"
        r"|: (?:vector )?memory exhausted|^memory allocation of \d+ bytes failed"
        rf"|(?i:(?:error|fatal).{{0,60}}(?:out of memory|(?:not enough|insufficient) (?:memory|RAM)\b"
        rf"|{_CANNOT} allocate (?:\S+ (?:bytes|[kmgt]i?b)\b|(?:enough )?memory)|memory allocation fail"
        r"|not reserve enough space|vector memory limit))"
        rf"|{_MATLAB}Out of memory|insufficient memory for the Java Runtime|limitGenomeGenerateRAM ?=\d+ ?is too small",
    ),
    Rule(
        Cause.DISK_FULL,
        Severity.CAUSE,
        ("No space left", "uota exceeded", *ERROR),
        r"No space left on device|(?i:disk quota exceeded)|\[Errno (?:28|122)\]|PytorchStreamWriter failed writing"
        r"|inline_container.{0,20}unexpected pos|database or disk is full|Not enough (?:free )?disk space",
    ),
    Rule(
        Cause.CUDA_ERROR,
        Severity.CAUSE,
        (
            *("_STATUS_", "Assertion `", "Cuda failure", "illegal memory access", "fallen off the bus", "GPUassert"),
            *("fault by GPU", "CUDA driver version is", *ERROR),
        ),
        r"(?i:(?<!unhandled )\b(?:cuda|hip|cudnn|cublas|cufft|cusolver)(?: runtime| driver| kernel)? ?(?:error|failure)"
        r"(?:\s*[:(#']| \d| at | in ))|\bcudaError[A-Z]\w+[: ]|CUDA_ERROR_[A-Z]|\bCU[A-Z]+_STATUS_(?!SUCCESS)"
        r"|thread: \[[\d,]+\] Assertion `|illegal memory access|uncorrectable (?:ECC|NVLink)|fallen off the bus"
        r"|Triton Error \[CUDA\]|No CUDA GPUs are available|Error: (?:Found no NVIDIA driver|The NVIDIA driver on)"
        r"|Error: CUDA (?:unknown error|driver initialization failed)|Error: Unexpected error from cudaGetDeviceCount"
        r"|Check failed: .*(?:cudaSuccess|_STATUS_SUCCESS)|GPUassert: |Memory access fault by GPU"
        r"|CUDA driver version is insufficient|Error: .*(?:cuDNN (?:failed|algorithm|launch)|Blas \w+ launch failed"
        r"|Failed to get convolution algorithm|unable to find an engine"
        r"|DNN library (?:initialization failed|is not found)|no CUDA-capable device)",
    ),
    Rule(
        Cause.MISSING_MODULE,
        Severity.CAUSE,
        (*ERROR, "No module named", "no package called", " in @INC", "ClassNotFound", "NotFound", "' not found:"),
        r"\b(?:ModuleNotFound|Import|PackageNotFound|NoClassDefFound|UnsatisfiedLink)Error\b(?::| in )"
        r"|python[\d.]*: No module named|Error.*there is no package called|error while loading shared libraries"
        r"|symbol lookup error|^Can't locate \S+ in @INC|ClassNotFoundException:|\w not found in (?:current )?path"
        r"|Error: (?:Could not find or load main class|Cannot find module)|: module '\S+' not found:"
        r"|Error: .*cannot open shared object file|DistributionNotFound:|package or namespace load failed"
        r"|Error: No module named |Error.*(?:unable to load shared object|package \S+ required by \S+ could not be)"
        r"|Error: Package .* is required but does not seem to be installed"
        r"|Error.*(?:is not a valid installed package|could not load library \")",
    ),
    Rule(
        Cause.MISSING_MODULE,
        Severity.HINT,
        (
            *ERROR,
            "not found",
            "No module named",
            "no package called",
            "conda environment",
            ") are unknown",
            "bad interpreter",
            "No such file",
        ),
        r"executable file not found in \$PATH|Error: Unable to access executable|Lmod .* error: +Cannot load"
        r"|module\(s\) are unknown|These module\(s\).{0,30} exist|Unable to locate a modulefile"
        r"|: command not found|: \d+: \S+: not found|: bad interpreter|exec: \S+ not found|^No module named \S+$"
        r"|there is no package called"
        r"|CommandNotFoundError|CondaError: Run|\.so[\d.]*: cannot open shared object|/env: \S+ No such file"
        r"|Could not find conda environment|Not a conda environment|version `\w+_[\d.]+' not found",
    ),
    Rule(
        Cause.MISSING_FILE,
        Severity.CAUSE,
        (
            *("No such file", "NotFound", "MissingInput", "MissingOutput", "MissingConfig", "cannot find file"),
            *("was unable to ", *ERROR),
        ),
        r"FileNotFound(?:Error|Exception)\b(?::| in )|NoSuchFileException|Missing(?:In|Out)putException"
        r"|^\s*cannot find file |errors_impl\.NotFoundError: .*(?:matching files|No such file)"
        r"|MissingConfigException|SystemError: opening file .*No such file"
        r"|can't open file .*No such file|execve\(\).*No such file|forrtl: severe \(29\)|cannot open the connection"
        r"|Fortran runtime error: (?:Cannot open file|File .* does not exist)|ERROR.{0,14}: Cannot open .*No such file"
        r"|Error: Unable to access jarfile|BLAST Database error: No alias or index file"
        r"|^(?:mpi|prte)\w+ was unable to (?:find the specified exec|launch .* could not (?:access|find))",
    ),
    Rule(
        Cause.MISSING_FILE,
        Severity.HINT,
        (
            "No such file",
            "does not exist",
            "not accessible",
            "Unable to find file",
            "Can't open",
            "Could not locate",
            "[E::",
            "FATAL",
            *ERROR,
        ),
        r"[Nn]o such file or directory|^\s*File '.*' does not exist|Unable to find file"
        r"|^Could not locate .{0,40}(?:index|file)|: \.: Can't open "
        rf"|Error: .{{0,80}}(?:{_PATH}|[Dd]ataset)['\"]? (?:does not exist|(?:was |is )?not found)"
        r"|Error: .{0,200}(?:not appear to have a file named|No file or directory found)"
        r"|(?i:error\b.{0,200}\b(?:file|directory|path|folder)\b.{0,200}(?:does not|doesn't) exist"
        r"|error.{0,80}(?:file not found|no file named|(?:cannot|could not|can't|couldn't) find (?:the )?file"
        r"|\bfile (?!signature)\S+ (?:was )?not found|not present or accessible|cannot be opened. It does not exist))"
        rf"|(?i:(?:error|fatal|^\[E::){_IS_THERE}.{{0,120}}(?:{_CANNOT} (?:open|find|locate|access|read file)"
        rf"(?: or open| (?:[\w-]+ ){{0,4}}?(?:files?|directory|folder)\b"
        rf"|:? ['\"]?[\w./-]{{0,200}}{_PATH}(?:['\":.]| at |$))"
        r"|cannot change working directory|invalid or missing path|file is not accessible|is not a valid file"
        r"|is not a local folder and|is not a readable|no such file|non-existent directory|no files to open"
        r"|file \S+ cannot be opened|can't (?:find model|load (?:tokenizer|the model|config) for)))"
        r"|^\(ERR\): \S+ does not exist|Error opening '.*': System error",
    ),
    Rule(
        Cause.SEGFAULT,
        Severity.CRASH,
        (
            *("Segmentation", "segmentation f", "SIGSEGV", "SIGBUS", "Bus error", "caught segfault", "ignal 11"),
            *("exitcode: -11", "exitcode  : -11", "Segv::", "forrtl", "RROR"),
        ),
        # Ray and joblib name it among their guesses at why a worker died.
        r"(?<!be caused by a )[Ss]egmentation (?:[Ff]ault|[Vv]iolation)|SIGSEGV(?! or )"
        r"|SIGBUS|caught segfault|[Ss]ignal 11\b|code *[:=] -11\b"
        r"|(?:\d |: |^)Bus error(?:\s*$|\s+\(|\s\s|:)|\(Bus error\)|sigSegv::sigHandler"
        r"|Exception - access violation",
    ),
    Rule(
        Cause.NAN_LOSS,
        Severity.NAN,
        (*NAN, *ERROR, "Invalid loss"),
        rf"(?i:{_LOSS}{_EQUALS}{_NAN}|'loss': '?0(?:\.0)?'?, 'grad_norm': '?nan|\b(?:nan|non-?finite) (?:or inf )?"
        r"(?:(?:values? )?(?:detected |found |encountered )?in )?(?:training |the |local forward |avg )?"
        r"loss\b(?!e?s?\W*\d)|nan avg loss|residual = -?nan"
        rf"|{_LOSS}(?: value|tensor)? (?:is|contains|bec[ao]mes?):? (?:not finite|infinite|{_NAN}))"
        r"|Invalid loss, terminating|Model diverged with loss|Minimum loss scale reached|loss scale already at minimum"
        r"|returned nan values in its|Particle coordinate is [Nn]a[Nn]"
        r"|^\s*\d+/\d+ +[\d.]+G +(?:[\d.]+ +){0,3}nan ",
    ),
    Rule(
        Cause.EXCEPTION,
        Severity.KILL,
        ("Killed", "SIGKILL", "exitcode: -9", "return code = -9"),
        r"\d+ Killed(?:\s|$)|(?:^|\]|task.? [\d,-]+: )Killed\s*$|[Ss](?:ignal|IGNAL):? 9 \((?:Killed|SIGKILL)\)"
        r"|(?:exitcode:|return code =) -9\b|(?:with|by) (?:signal |<Signals\.)SIGKILL|SIGKILL\(-9\)"
        r"|Killed \(signal 9\)",
    ),
    Rule(
        Cause.NCCL,
        Severity.PEER,
        (
            *("Watchdog caught", "NCCL operations have", "NCCL watchdog", "watchdog got stuck", "ORTE has lost"),
            *("ProcessGroupNCCL", "NCCL failure", "ORTE daemon", *ERROR),
        ),
        r"Watchdog caught collective|NCCL (?:[Ee]rror|communicator was aborted|operations have failed|timeout)"
        r"|\bnccl[A-Z]\w+Error|NCCL watchdog thread terminated|watchdog got stuck|\bDist(?:Backend|Network|Store)Error"
        r"|Rendezvous\w*Error\b|Error.*(?:gloo/transport|Connection closed by peer|store based barrier|Socket Timeout"
        r"|client socket has (?:timed out|failed)|server socket has failed|monitoredBarrier)"
        r"|ProcessGroupNCCL.*(?:[Tt]imeout|detected by watchdog)"
        r"|NCCL failure|Error: .*setting up NCCL comm|RuntimeError: Address already in use"
        r"|ORTE has lost|ORTE daemon has unexp|PMIX ERROR: UNREACHABLE|Fatal error in (?:P?MPI|internal)_"
        r"|An error occurred in MPI_|HorovodInternalError"
        r"|RuntimeError: (?:Connection reset by peer|Broken pipe)",
    ),
    Rule(Cause.EXCEPTION, Severity.PEER, ("terminate called ",), block=Block.BELOW),
    Rule(
        Cause.EXCEPTION,
        Severity.PEER,
        (*ERROR, "xception", "Aborted", "core dumped"),
        r"\(core dumped\)|(?:Python error: |Signal: |\d |^)Aborted(?:\s*$|\s\s| \(6)|received signal SIG(?:FPE|ILL)"
        r"|\b(?:BrokenPipe|ConnectionReset)Error: "
        r"|Error: DataLoader worker .* exited unexpectedly|(?:\d |: |^)Floating point exception\s*(?:$|\s\s)",
    ),
    Rule(Cause.NCCL, Severity.HINT, ("MPI_Abort", "MPI_ABORT"), r"called MPI_Abort|MPI_ABORT was invoked", Block.ABORT),
    Rule(Cause.EXCEPTION, Severity.ECHO, ERROR, START + r"Error in (?:rule|group) \S+(?::|, jobid)", Block.RULE),
    Rule(
        Cause.EXCEPTION,
        Severity.ECHO,
        (
            *(*ERROR, "xception", "exitcode", "BAD TERMINATION", "non-zero", "exited on signal"),
            *("job execution failed", "Execution halted", "Error termination", "died by signal"),
        ),
        r"ChildFailedError|failed \(exitcode: |srun: error: .*(?:Exited with exit code|Aborted)|BAD TERMINATION OF"
        r"|exits with return code|returned non-zero exit status|exited with non-zero status|exited on signal"
        r"|error: .* died by signal|Unable to create step .*already completing|Error: TaskFailedException"
        r"|(?:ERROR|Error)\b.{0,80} (?:failed|exited) with (?:exit|return) (?:code|status):? [1-9]"
        r"|terminated with an error exit status \(\d+\)$|MATLAB error Exit Status|finished by error termination"
        r"|aborted due to compilation errors"
        r"|Process(?:Raised|Exited)Exception:|Worker unexpectedly exits"
        r"|RemoteTraceback|Exiting because a job execution failed"
        r"|EngineDeadError|Error: (?:Engine (?:core|process)|WorkerProc) .{0,20}(?:failed|died)|CalledProcessError in "
        r"|At least one job did not complete|^Execution halted|^Error termination\. Backtrace|^ERROR ~ Pipeline failed"
        r"|Error executing job with overrides|\bRuleException|^make\S*: \*\*\* .*Error \d",
    ),
    _words(Cause.EXCEPTION, Severity.CRASH, "Error executing process >", block=Block.PROCESS),
    Rule(
        Cause.EXCEPTION,
        Severity.CRASH,
        (*ERROR, *FATAL, "xception"),
        r"FOAM FATAL|^\s*Fatal [Ee]rror:$|^(?:Error in user input|Inconsistency in user input|Range checking error):$"
        rf"|{_MATLAB}Error(?: using |: File: \S+ Line: \d)"
        r"|^\s*Error in routine |^\s*FATAL CALLED FROM FILE|[Ff]atal error occurred in "
        r"|^\w+(?:Error|Exception) in (?:rule|line|file) .*:$",
        Block.BELOW,
    ),
    Rule(
        Cause.EXCEPTION,
        Severity.CRASH,
        (*ERROR, "stack traceback:", "Stacktrace:"),
        rf"{_MATLAB}Error in \S+ \(line \d+\)|^stack traceback:|^Stacktrace:|^\s*Error termination (?:via|in)",
        Block.ABOVE,
    ),
    Rule(
        Cause.EXCEPTION,
        Severity.CRASH,
        (
            *ERROR,
            *FATAL,
            "xception",
            "unbound variable",
            "Assertion ",
            "panicked at",
            "nic: ",  # of Go's panic
            "forrtl",
            "Check failed",
            "Died at ",
            "NOT achieved",
            "Fpe::sig",
            "icense checkout",
            "not enough slots",
            "was unable to ",
            "function or variable",
            "Invalid use of operator",
            "Invalid expression.",
            "no loop devices",
        ),
        START + r"(?:Caused by: )?(?:[a-z_]\w*\.)*(?:[A-Z_]\w*(?:Error|Exception)|Exception)"
        r"(?::\s+(?!-?\d*\.\d+\s*(?:$|[,%]))|$)"
        r"|Exception in thread \"main\"|Assertion [`'].*failed|panicked at|^panic: "
        r"|Fatal Python error: (?!Aborted)"
        r"|forrtl: (?:severe|error (?!\(78|\(69))|Fortran runtime error"
        r"|Check failed: |^Died at |^\*\*\* Error in `"
        r"|^ERROR(?: on proc \d+)?: .*\.cpp:\d+\)|^ERROR: LoadError"
        r"|^ERROR ~ |^ERROR STOP|convergence NOT achieved after|sigFpe::sigHandler|^License checkout failed"
        r"|There are not enough slots|^(?:mpi|prte)\w+ was unable to (?:launch|find|start)|EXITING because of"
        r"|A USER ERROR has occurred|^FATAL ERROR: "
        r"|^\S+: error: (?:the foll|unrecog|argum)|^FATAL:  "
        r"|execve\(\): |no loop devices available|srun: error: Task launch for .* failed"
        r"|^\S+: \d+: Syntax error: |^==\d+==ERROR: AddressSanitizer"
        r"|nested task error: |^syntax error at \S+ line \d|Error: Could not create the Java Virtual Machine"
        rf"|{_MATLAB}(?:Un(?:recognized|defined) function or variable '|Invalid (?:use of operator|expression)\.)"
        r"|line \d+: (?:\w+: unbound variable|syntax error)"
        r"|srun: (?:error: Unable to (?:create step|allocate|confirm allocation)|fatal)",
    ),
    Rule(None, Severity.NOTE, ("VERY BAD NEWS",), block=Block.BELOW),
    # R's parallel loops and some pipelines give the place first, and the message below it.
    Rule(
        None,
        Severity.NOTE,
        ERROR,
        r"^Error in .* : .*In (?:index|argument): |ERROR:? in file \S+ at line \d+$",
        Block.BELOW,
    ),
    Rule(
        None,
        Severity.NOTE,
        (*ERROR, *FATAL),
        rf"^\s*{BORDER}[^|]{{0,200}}\b(?:ERROR|FATAL|Error|(?:[Ff]atal|[Ii]nternal) error)\b(?!{_MEASURED})[^"
        rf"|]*{BORDER}$"
        r"|^\s*\u256d\u2500+ .{0,30}[Ee]rror",
        Block.BOX,
    ),
    Rule(
        None,
        Severity.NOTE,
        (
            *(*ERROR, *FATAL, "CRITICAL", "Permission denied", "NCCL WARN", "[E::", "(ERR)", "slurm_script: "),
            *("Stale file", "Read-only file", "already in use", "Too many open", "Illegal instruction"),
            *("double free", "(): invalid", "stack smashing"),
            *("(): corrupted", "corrupted size vs", "overflow detected"),
            *("not in gzip", "unexpected end of file", "truncated file", "No rule to make", "unrecognized option"),
            *(".pl line ", ".pm line ", "undefined reference", "ABORT: ", "does not exist", "not read file"),
            *("not open file", "exists, please", "exists! Please"),
            *("fail to read", "failed to read header", ": job failed"),
        ),
        r"(?<![='\"!])\b(?:ERROR|FATAL|CRITICAL)\b(?![ _]*(?:RATE|SUMMARY|[:=] *[-\d.]+ *(?:$|[,%])))"
        rf"(?!{_MEASURED})"
        r"|: (?:Permission denied|Input/output error|Stale file handle|Read-only file system|Address already in use"
        r"|Too many open files|Illegal instruction|cannot execute binary file)"
        r"|NCCL WARN|^double free or|^\w+\(\): invalid |stack smashing"
        r"|^\[E::|^\(ERR\): |slurm_script: (?:line )?\d+: (?!\s*\d)"
        r"|^\w+\(\): corrupted |^corrupted size vs|\*\*\* buffer overflow detected|: undefined reference to "
        rf"|^(?:(?i:{_CANNOT})|Undefined subroutine|Illegal division|Not an? \w+ reference).*{_PERL}"
        r"|\[Error!?\] |^== Error == |^Error, [a-z]+\b(?!,)|(?:^| - )Error occurs|^ABORT: +\w|^BLAST [\w/ ]+ error: "
        r"|^g(?:un)?zip: .*: (?:not in gzip|unexpected end of file)|^samtools \w+: truncated file|^CMake Error"
        r"|^make\S*: \*\*\* No rule to make|^\S+: unrecognized option |^tar: Error is not recoverable"
        r"|^(?:samtools \w+:|\[main_samview\]) fail(?:ed)? to read|^\w+\.pl: job failed"
        r"|^(?:Specified|Input) (?:\w+ )?(?:file|directory|folder) \S+ does not exist\.?$"
        r"|^(?:[Cc]an|[Cc]ould )not (?:read|open) file\b|already exists(?:, p|! P)lease "
        r"|(?<![Nn]on-)(?<![Nn]o )\b(?:[Ff]atal|[Ii]nternal) error\b"
        r"|^\s*Error (?:in|at|while|during|[a-z]+ing|[A-Z]{4,}\w*:) "
        r"|(?:^\s*|[:\]] )(?:[Ee]rror|[Ff]atal)(?:: +(?![-\d.]+(?:e-?\d+)? *(?:$|[,%(|])|nan|-?\d*\.\d)|:$|! )",
    ),
)
# The lines that the probe sends with those around them: what may open a block, or ends in a colon.
BLOCKS = "|".join(
    [
        rf"^\s*(?:{BORDER}|\u256d)|[:*=-]$",
        *(rule.pattern or "|".join(map(re.escape, rule.words)) for rule in RULES if rule.block),
    ]
)

# A line is harmless if one of these stands before the words that looked like an error.
# A NaN loss is reported in ordinary lines, so for that only the second kind counts.
LOW_LEVEL = (
    r"\b(?:INFO|DEBUG|TRACE|WARNING|(?<!NCCL )WARN)\b|[Ww]arning\b|\[(?:[WID]|info|debug|warn)[ \]\d]"
    r"|(?:^|\]:?\s?)[WI]\d{4} |(?:^|\d: )[WI] "
)
# A comment is quoted too. A dated line is none, and nor is Java's "# There is insufficient memory".
QUOTED = (
    r"^\++ |^> |^#SBATCH|^# (?!\w{3} \w{3} +\d+ \d\d:|There is i)\w"
    r"|\b(?:raise|warn|except|assert|print|echo|import|class|def|Namespace)[ (]|File \""
)
# And if one of these stands anywhere in it: start-up noise, and errors that the program says it has dealt with.
HARMLESS = (
    r"Unable to register cu\w+ factory|failed call to cuInit|Could not (?:load dynamic library|find TensorRT)|dlerror"
    r"|computation placer already|failed to (?:allocate|alloc) [\d.]+\w* .{0,40}(?:from device|on host)"
    r"|\b(?:[Rr]etrying|[Ff]alling back|[Ss]kipping|[Ii]gnoring|attempting to recover)\b|pip's dependency resolver"
    r"|CUDA kernel errors might be|Search for `cuda|Compile with `TORCH|ld\.so: object|Last error:|error_file"
    r"|^(?:df|ls|mv|rm|rmdir|du|find|grep|stat|chmod|lspci|which): .*(?:No such file|: no )"
    rf"|{STEPD}error: (?:couldn't chdir|Unable to (?:create|unlink)|Setting TMPDIR|_is_a_lwp|.*cgroup[ .]p)"
    r"|(?:/\.\w*(?:rc|profile)|: /(?:sys|proc)/\S+): No such file|/ld: cannot find -l|sh: (?:module|ml|which): line \d"
    r"|'MessageFactory' object has no|\(ignored\)$|Method overwriting is not permitted during Module precomp"
    r"|^(?:rm|rmdir|du|find|chmod|chgrp|chown): .*: (?:Permission denied|Stale file handle|Read-only file system)"
    r"|^(?:\S*/\.(?:bash\w*|profile)|/etc/(?:bashrc|profile\S*)): line \d+: .*(?:command not found|No such file)"
    r"|^fatal: (?:[Nn]ot a git repo|No names found|detected dubious owner)|^(?:Fontconfig|libGL) error: "
    r"|error: XDG_RUNTIME_DIR|ERROR StatusLogger|^Error processing line \d+ of \S+\.pth|PMIX ERROR: .*(?:gds_|dstore)"
    r"|\[E::idx_find_and_load\]"  # htslib looks for an index even when it needs none
    r"|^\s+CUDA driver version is insufficient"  # indented, it is the body of a note
    r"|^\s*Error (?:in|at) [\w -]{1,40}(?:[:=]| is) *[-+]?\d*\.\d+(?:[eE][-+]?\d+)? ?%?$"  # a measurement
    r"|Exceeded \w+ memory limit at some point|Failed to detect the name of this notebook"
    r"|^\s*frame #\d|^\s+at [\w$.]+\("
    r"|\bView run "  # a tracker quotes the run's name, which can be anything
)
