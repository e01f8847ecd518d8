"""The kinds of failure: how each is told, whose it is, and what to do. The first that fits decides."""

from typing import NamedTuple

from svigil.backend.logs.rules import compiled
from svigil.backend.model.findings import Blame, Cause, Detail, Diagnosis, Finding
from svigil.backend.model.reading import Reading

CODE, ENVIRONMENT, REQUEST, CLUSTER = Blame
# The causes that say too little by themselves.
_VAGUE = (Cause.EXCEPTION, Cause.NCCL, Cause.CUDA_ERROR)
_RERUN = {True: " A plain rerun can help.", False: " A plain rerun will not help.", None: ""}
UNKNOWN_ERROR = "Fix the error: a plain rerun will most likely repeat it."


class Kind(NamedTuple):
    name: str
    blame: Blame | None
    rerun_helps: bool | None
    advice: str
    signs: str = ""  # a pattern in the evidence; empty to fit any
    causes: tuple[Cause, ...] = _VAGUE


def _told(name: Detail, blame: Blame | None, rerun_helps: bool | None, advice: str) -> Kind:
    """One that no words fit."""
    return Kind(name, blame, rerun_helps, advice, causes=())


def _of(cause: Cause, name: str, blame: Blame | None, rerun_helps: bool | None, advice: str, signs: str = "") -> Kind:
    return Kind(name, blame, rerun_helps, advice, signs, (cause,))


_LONGER = "Ask for a longer limit, and resume from a checkpoint if there is one."
# fmt: off
KINDS = (
    _told(Detail.DEAD_RANK, None, None,
          "The other ranks waited for it until the end, so a longer limit will not help: find why it died."),
    _told(Detail.KILLED, None, None,
          "Something killed it with signal 9, and nothing shows that this was for its memory. "
          "Compare its peak memory with its limit, and look for a watchdog or a launcher that ends it."),
    _told(Detail.ENDED_EARLY, CODE, None,
          "Its log gives no reason: look for an exception that is caught, or data that ran out."),
    _told(Detail.HUNG_AFTER_FINISHING, CODE, None,
          "It had reached its last step, and did not exit. Check its results: a longer limit will not help."),
    _told(Detail.WARNING_SIGNAL, REQUEST, None, _LONGER),
    _told(Detail.TIMED_OUT_AGAIN, REQUEST, None,
          "It has timed out before, so the estimate is wrong: measure its rate before asking for more time."),

    # The cluster's faults.
    Kind("ecc", CLUSTER, True, "The GPU's memory is faulty: exclude that node, and tell the admins.", r"\bECC\b"),
    Kind("gpu_fault", CLUSTER, True, "The GPU or its driver is at fault: exclude that node, and tell the admins.",
         r"NVLink|fallen off|busy or unavailable|launch failure|CUDA.{0,12}unknown error|driver init|\bXid\b"),
    Kind("filesystem_fault", CLUSTER, True, "The filesystem failed under it. Tell the admins if it happens twice.",
         r"Stale (?:NFS )?file|Input/output error|Remote I/O|endpoint (?:is not connected|shutdown)|Errno 1(?:08|16)\]"
         r"|No locks available|unable to lock file", (*_VAGUE, Cause.MISSING_MODULE)),
    Kind("licence", ENVIRONMENT, True, "It got no licence: check the server, or ask Slurm for one with --licenses.",
         r"(?i:licen[sc]e (?:checkout|manager|server|error|has exp|expired|file|not)|no .{0,20}licen[sc]e|flex(?:lm"
         r"|net)"
         r"|licensing error|check ?out .{0,20}licen)", (*_VAGUE, Cause.MISSING_FILE)),
    Kind("port_in_use", ENVIRONMENT, True,
         "Another job on the node has the same port: derive MASTER_PORT from $SLURM_JOB_ID.",
         r"(?i:address already in use|EADDRINUSE|port \S+ (?:is )?(?:already )?in use|server socket has failed)"),

    # What was asked of Slurm.
    Kind("too_few_gpus", REQUEST, False, "It wants more GPUs than the job has: match --gpus to its ranks or devices.",
         r"invalid device ordinal|No CUDA GPUs|no CUDA-capable|Found no NVIDIA driver|Duplicate GPU|Invalid device id"
         r"|(?i:requested gpu|machine only has|no supported gpu|no gpus? (?:found|available|detected)"
         r"|required gpus exceeds|larger than the number of available gpus|not enough gpus|cuda is not available)"
         r"|only supported with GPUs|device < num_gpus|is_available\(\) is False|Failed to infer device type"),
    Kind("too_few_tasks", REQUEST, False, "It starts more than the job holds: match --ntasks and --nodes to it.",
         r"Unable to (?:create step|allocate res)|not enough slots|does not match the number of (?:tasks|nodes)"
         r"|no domain decomposition|srun: fatal|(?i:world.?size.{0,40}(?:divisible|does not match|!=))"),
    _of(Cause.GPU_OOM, "gpu_memory", REQUEST, False,
        "More --mem will not help: use a smaller batch, gradient checkpointing, or a GPU with more memory."),
    _of(Cause.HOST_OOM, "shared_memory", REQUEST, False,
        "Shared memory ran out: use fewer data loader workers, or ask for more with --mem.", r"shared memory|</torch_"),
    _of(Cause.HOST_OOM, "java_heap", REQUEST, False,
        "Java's own limit was reached: raise -Xmx, and --mem with it.", r"Java heap|GC overhead"),
    _of(Cause.HOST_OOM, "memory", REQUEST, False, "Ask for more with --mem, or use fewer data loader workers."),
    _of(Cause.TIME_LIMIT, "out_of_time", REQUEST, None, _LONGER),
    _of(Cause.CANCELLED, "stopped", None, None, "Someone or something ended it on purpose; nothing points to a fault."),
    _of(Cause.PREEMPTED, "preemption", CLUSTER, True, "A job of higher priority took its nodes."),
    _of(Cause.NODE_FAILURE, "lost_node", CLUSTER, True, "The fault is the cluster's, not the code's."),

    # The environment.
    _of(Cause.DISK_FULL, "no_space", ENVIRONMENT, False,
        "Free some space or quota first, and check that its last checkpoint is whole."),
    _of(Cause.MISSING_FILE, "no_log_folder", ENVIRONMENT, False,
        "Slurm does not create a log's folder: make it, or make it writable.", r"^Slurm could not create its log"),
    _of(Cause.MISSING_FILE, "missing_path", ENVIRONMENT, False,
        "Check the path, the working directory, and that compute nodes can see it."),
    Kind("version_mismatch", ENVIRONMENT, False, "Its libraries do not fit each other: check their versions.",
         r"cannot import name|undefined symbol|symbol lookup|version `\w+_[\d.]+'|binary incompatib|compiled (?:using"
         r"|with)"
         r"|(?i:requires .{0,40}version|version mismatch)|module '[\w.]+' has no attribute|UnsupportedClassVersion",
         (*_VAGUE, Cause.MISSING_MODULE)),
    _of(Cause.MISSING_MODULE, "missing_command", ENVIRONMENT, False,
        "Load its module or activate its environment in the script, before the command.",
        r"command not found|: not found|bad interpreter|CommandNotFound|[Cc]onda|/env: |exit code 127"),
    _of(Cause.MISSING_MODULE, "missing_package", ENVIRONMENT, False,
        "Install it, or check the environment and modules that the script loads."),
    Kind("wrong_build", ENVIRONMENT, False,
         "It was built for another GPU, driver or CPU: rebuild it, or choose other nodes.",
         r"driver version is insufficient|driver on your system is too old|no kernel image|unsupported toolchain"
         r"|not compiled with CUDA|Illegal instruction|SIGILL|Exec format error|invalid device function"),
    Kind("missing_variable", ENVIRONMENT, False, "Set the variable in the script, or export it before submitting.",
         r"KeyError: '(?:[A-Z][A-Z0-9]*_[A-Z0-9_]+|RANK|SCRATCH|HOME|TMPDIR|USER|SEED)'|unbound variable"
         r"|parameter (?:null or )?not set|: Undefined variable|: [A-Z][A-Z0-9_]+: .*\b(?:set|required)\b"
         r"|\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b.* (?:not (?:set|defined)|must be set)|(?i:environment variable|env var)"),
    Kind("not_logged_in", ENVIRONMENT, False, "A service refused it: log in, or give the job its token.",
         r"\b40[13] (?:Client|Unauth|Forb)|Error code: 401|GatedRepo|gated repo|Authentication\w*Error"
         r"|(?i:api[_ ]key)"),
    Kind("permission", ENVIRONMENT, False, "Check who may read, write or run that path.",
         r"(?i:permission denied)|PermissionError|Read-only file system|Operation not permitted|AccessDenied"),
    Kind("too_many_files", ENVIRONMENT, False, "Raise `ulimit -n` in the script, or close files sooner.",
         r"Too many open files|received 0 items of ancdata"),
    Kind("no_network", ENVIRONMENT, None,
         "Compute nodes often have no internet: download on the login host first, or work offline.",
         r"HTTPS?ConnectionPool|URLError|gaierror|name resolution|service not known|Network is unreachable|CommError"
         r"|(?i:could(?:n't| not) (?:connect to|resolve|reach)|no route to host|dial tcp)|Connect(?:ion)?(?:Error"
         r"|Timeout)"
         r"|ConnectionRefused|ReadTimeout|LocalEntryNotFound|UnknownHost|ProxyError|SSLError|\b50[234] Server",
         (Cause.EXCEPTION,)),
    Kind("corrupt_checkpoint", ENVIRONMENT, False,
         "The file is cut short or damaged, perhaps by a job that died while saving: use an earlier one.",
         r"PytorchStreamReader|UnpicklingError: (?!Weights only)|Ran out of input|pickle data was trunc|SafetensorError"
         r"|unexpected EOF, expected|(?i:checkpoint.{0,60}(?:corrupt|truncated)|corrupt.{0,20}checkpoint)"
         r"|DataLossError"),
    Kind("corrupt_file", ENVIRONMENT, False, "An input is damaged, or not in the format that is expected: check it.",
         r"BadZipFile|BadGzipFile|UnidentifiedImage|JSONDecodeError|UnicodeDecodeError|ParserError|EmptyData|EOFError"
         r"|ArrowInvalid|(?i:truncated|corrupt|signature not found|format not recogni|unknown file format|not in gzip"
         r"|unexpected end of (?!file$))"),

    # The code and its input.
    Kind("syntax_error", CODE, False, "Mend that line; `svigil check` finds this in a script before it waits.",
         r"(?i:syntax ?error|parse ?error)|IndentationError|TabError|Error: unexpected |EOF while looking"),
    Kind("bad_argument", CODE, False, "Compare the command line or the call with what the program takes.",
         r"error: (?:the following|unrecognized|argument|ambiguous)|(?:unexpected|multiple values for) (?:keyword )?arg"
         r"|required (?:positional|keyword)|takes .{0,20}argument|Could not override|not used by the HfArg|Flags pars"
         r"|(?i:(?:invalid|unknown|unrecognized|no such|missing|unused) (?:command.line )?(?:option|flag"
         r"|argument\b(?!$))"
         r"|(?:not enough|too many) input arg|invalid value for ')|ConfigCompositionExc", (Cause.EXCEPTION,)),
    Kind("checkpoint_mismatch", CODE, False, "The checkpoint is of another model or version: load it as it was saved.",
         r"loading state_dict|(?:Missing|Unexpected) key\(s\)|Weights only load|loaded state dict"),
    Kind("device_mismatch", CODE, False, "Move the model and its inputs to one device and one type.",
         r"on the same device|should be the same|same dtype|expected scalar type|can't convert cuda|[Ee]xpected .{0,30}"
         r"(?:dtype|backend|device type)|not implemented for '"),
    Kind("shape_mismatch", CODE, False, "Print the shapes at that line: two arrays do not fit each other.",
         r"(?i:shapes? .{0,60}(?:cannot|mismatch|invalid|incompatible|not aligned|match)|(?:size|dimension"
         r"|length) ?mismatch"
         r"|(?:incompatible|same|inconsistent|inhomogeneous) (?:shape|dimension|size|length|number)|must match"
         r"|broadcast"
         r"|cannot reshape|non-?conforman?|equal size|dimensions? (?:must|out of)|incorrect (?:number of )?dimensions"
         r"|to match target|differing number|expected .{0,60}(?:channels|\d-?d\b|shape|dimension)|does not match length"
         r"|values to unpack|(?:target|input) size)"),
    Kind("no_convergence", CODE, False, "Start from a better guess, mix more gently, or allow more iterations.",
         r"(?i:convergence (?:not|fail|error)|(?:not?|failed to|failure to|unable to) (?:\w+ )?converge"
         r"|nicht konvergent"
         r"|max\w* (?:number of )?(?:scf )?(?:iterations|cycles))|ZBRENT|EDDDAV|ZHEGV|EDDIAG|subspace rotation|cdiaghg"
         r"|not orthogonal|charge is wrong|too many bands|NoConvergence|BRMIX|ZPOTRF"),
    _of(Cause.NAN_LOSS, "diverged", CODE, None,
        "In a sweep, divergence may be the result itself; otherwise lower the learning rate or check the data."),
    Kind("unstable", CODE, False, "The numbers blew up: use a smaller time step, or check the starting state.",
         r"(?i:\bnans?\b|lost atoms|atoms .{0,20}missing|out of range atoms|non-numeric (?:atom|pres|box)|blowing up"
         r"|cfl\b"
         r"|floating.?point ?e|floating (?:invalid|overflow|divide)|not finite|infinity|singular|positive.definite)"
         r"|LINCS|SETTLE|SIGFPE|sigFpe|OverflowError|moved (?:more than|too far)", (Cause.EXCEPTION,)),
    Kind("bad_index", CODE, False, "An index is out of range: look at the sizes of the data, the labels and the loop.",
         r"IndexError|BoundsError|OutOfBounds|out_of_range|(?i:out of (?:range|bounds)|index exceeds|above upper bound"
         r"|below lower bound)|device-side assert|\] Assertion `"),
    Kind("missing_key", CODE, False, "Compare the name with the keys or columns that there are.",
         r"KeyError|ConfigAttributeError|undefined columns|[Cc]olumn .{0,40}(?:not found|doesn't exist)"),
    Kind("undefined_name", CODE, False, "The name is misspelt, or what it is asked of is not what was meant.",
         r"NameError|UnboundLocal|AttributeError|UndefVar|object '.*' not found|could not find function|NullPointer"
         r"|(?:Unrecognized|Undefined) function|No such (?:variable|property)|a nil value"),
    Kind("wrong_type", CODE, False, "A value at that line is of another type than the code expects.",
         r"TypeError|MethodError|non-numeric argument|invalid type|ClassCast|invalid literal|could not convert"),
    Kind("division_by_zero", CODE, False, "Look for an empty dataset, batch or list.", r"ZeroDivision|DivideError"),
    Kind("bad_input", CODE, False, "The program refuses its input file: mend the setting that it names.",
         r"(?i:namelist|user input|input (?:stream|file|error)|reading|cannot read|invalid (?:value|keyword)|unknown "
         r"(?:key|sub|comm)|(?:unrecognized|illegal) .{0,20}(?:style|command)|not found in dict|does not match topology"
         r"|symmetry|incommensurate|too many warnings|case file)|INCAR|POSCAR|POTCAR|KPOINTS|FATAL IO|USER ERROR"
         r"| not set$|forrtl: severe \((?:24|59|64|67)\)|End of file|NCORE|NBANDS|SYMPREC|IBZKPT|SGRCON"
         r"|ValidationError|Misconfiguration|WorkflowError"
         r"|ImproperlyConf", (Cause.EXCEPTION,)),
    Kind("failed_assertion", CODE, False, "One of the program's own checks failed: see what that line demands.",
         r"(?i:assert|internal error)|Error in routine|FATAL CALLED|^Fatal error: |FOAM FATAL|Check failed"
         r"|is not TRUE", (Cause.EXCEPTION,)),
    Kind("database_error", None, None, "The database refused it: check the query, and who else has it open.",
         r"sqlite3\.|psycopg|sqlalchemy\.|lmdb\.|OperationalError"),
    Kind("already_exists", ENVIRONMENT, False, "An earlier run left it there: remove it, or write elsewhere.",
         r"FileExistsError|already exists|LockException"),
    Kind("bad_value", CODE, False, "The code refuses a value: the message says which.",
         r"ValueError|ArgumentError|DomainError|IllegalArgument|invalid_argument|InvalidArgument|NotImplementedError"
         r"|IsADirectory|NotADirectory|missing value where|length zero", (Cause.EXCEPTION,)),
    Kind("failed_command", None, None, "A command that it ran failed: the reason is in that command's own output.",
         r"Error in (?:rule|group)|CalledProcessError|non-zero exit|error exit status|job execution failed"
         r"|make\S*: \*\*\*"),
    _of(Cause.SEGFAULT, "native_crash", CODE, None,
        "Native code crashed: look for libraries that do not match, or find the place with gdb or faulthandler."),
    Kind("memory_corruption", CODE, None, "Native code wrote where it must not: find the place with valgrind or ASan.",
         r"double free|\(\): invalid|stack smashing"),
    Kind("aborted", CODE, None,
         "The program stopped itself, so do not just run it again: look for its reason above, or in its output.",
         r"MPI_A(?:bort|BORT)|\bAborted\b|SIGABRT|^ERROR STOP ?\d*$"),
    Kind(Detail.NO_REASON, None, None, "A process failed, and gave no reason here: look in its own output or stderr.",
         r"srun: error: |exits with return code|BAD TERMINATION|ChildFailed|\(exitcode: |exited (?:with|on)"
         r"|died by signal",
         (Cause.EXCEPTION,)),
    _of(Cause.NCCL, "lost_contact", None, True,
        "A rank died or hung, or the network failed. Set NCCL_DEBUG=INFO if it happens twice."),
    _of(Cause.CUDA_ERROR, "kernel_error", CODE, None,
        "Run it with CUDA_LAUNCH_BLOCKING=1 to find the operation; if it fails on one node only, exclude that node."),
)
# fmt: on


def is_gpu_fault(reading: Reading) -> bool:
    return bool(reading.diagnosis and reading.diagnosis.kind in ("ecc", "gpu_fault"))


def diagnosis_of(cause: Cause, evidence: str, finding: Finding | None = None, kind: Detail | None = None) -> Diagnosis:
    for each in KINDS:
        if each.name == kind if kind else cause in each.causes and compiled(each.signs).search(evidence):
            advice = each.advice + _RERUN[each.rerun_helps]
            return Diagnosis(cause, evidence, advice, finding, each.name, each.blame, each.rerun_helps)
    return Diagnosis(cause, evidence, UNKNOWN_ERROR, finding, blame=CODE if finding else None)
