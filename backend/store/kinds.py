"""All that svigil stores. A kind is the name of its folder or file, so it must never change."""

from typing import Literal

RecordKind = Literal[
    "polls",
    "leases",
    "log-patterns",
    "log-ends",
    "readings",
    "observed",
    "activity",
    "open-files",
    "looks",
    "stacks",
    "scripts",
    "tables",
    "programs",
    "submissions",
    "environments",
    "arguments",
    "commands",
    "recoveries",
    "attempts",
    "logs",
    "origins",
    "journal",
    "unfinished",
    "receipts",
    "estimates",
    "rates",
    "dismissed",
    "news",
    "free-space",
    "samples",
    "sample-summaries",
    "doctor",
]

# On the cluster.
KINDS: dict[RecordKind, str] = {
    "polls": "The latest answer to each shared query",
    "leases": "Whose turn it is to poll, act, recover or prune",
    "log-patterns": "Where each job was told to write",
    "log-ends": "Where each attempt stopped writing, in a log that the next one may append to",
    "readings": "What the logs of each ended task showed, so that they are read once",
    "observed": "How long each task was seen to pause, and when it last wrote",
    "activity": "Whether each silent task was last found to be working",
    "open-files": "The logs that a look inside a task found open",
    "looks": "When a silent task was last looked into",
    "stacks": "What the last look inside each attempt found",
    "scripts": "Each job's script as it was submitted, unless it holds a secret",
    "tables": "The versions of each file from which a script takes its task's parameters, unless one holds a secret",
    "programs": "When the program of a sweep was seen to change",
    "submissions": "How svigil submitted a job, so that it can run it again",
    "environments": "The variables that a job began with. Of a secret, its name and a salted digest",
    "arguments": "The arguments that a job's script was seen to run with",
    "commands": "A job's command line, if it has characters that accounting would lose",
    "recoveries": "How far each task had got when it was last recovered",
    "attempts": "A task's earlier runs, with their causes",
    "logs": "An earlier run's log, where its own folder takes no copy",
    "origins": "Which job reruns or follows which",
    "journal": "Each action, and its outcome",
    "unfinished": "What it takes to see an action to its end, until its outcome has been checked",
    "receipts": "How far an action got, and what sbatch answered",
    "estimates": "The rate and the total that the user expects",
    "rates": "The rates of finished runs, by name",
    "dismissed": 'The lines of "Needs you" that the user has dismissed',
    "news": "When the user last looked, and what they were told then",
    "free-space": "How much room the filesystems of running tasks have had lately",
    "samples": "What an attempt used over time, node by node",
    "sample-summaries": "What those samples come to",
    "doctor": "Nothing: `svigil doctor` writes here to see whether it can",
}

# These are asked for or worked out again, so one that cannot be read is simply replaced.
DISPOSABLE: frozenset[RecordKind] = frozenset(
    {"polls", "readings", "activity", "sample-summaries", "free-space", "doctor"}
)

# On the user's own machine, since they are needed without a link.
LOCAL = {
    "theme.json": "The theme that was last chosen",
    "status": "The line of `svigil status`, for each cluster",
    "job-ids": "The ids and names of the last poll, for the shell to complete",
    "watch": "What each watcher has reported",
    "measurements.csv": "The measurement cache",
    "extents.json": "The total and start-up time of each measurement",
    "submitting": "Submissions whose command has not ended, with digests of their inputs",
    "copies": "Digests of the files that svigil has sent or fetched",
}
