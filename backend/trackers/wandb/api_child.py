"""Asks the W&B server about some runs, as a process of its own: importing wandb would freeze svigil for a second.

It is run as a script, in a session with no terminal, so wandb cannot prompt. The first line of its input lists the
runs, and it answers with a line of JSON for each. When its input closes, because svigil is done or dead, it ends with
all that it started.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from typing import Any

TIMEOUT = 15
SAMPLES = 150
PAUSE = 0.25  # between runs, to stay well under the rate limit
SETTINGS = {
    "WANDB_ERROR_REPORTING": "false",
    # The backoff is svigil's. Left alone, wandb retries until it times out, and then does not say why.
    "WANDB_X_GRAPHQL_RETRY_MAX": "1",
    "WANDB_X_GRAPHQL_RETRY_WAIT_MIN_SECONDS": "1",
    "WANDB_X_GRAPHQL_RETRY_WAIT_MAX_SECONDS": "2",
}


def describe(api: Any, path: str) -> dict[str, Any]:
    run = api.run(path)
    rows = [*run.history(samples=SAMPLES, pandas=False), run.summary_metrics]  # the sample may miss the latest
    return {"name": run.name or "", "state": run.state, "config": run.config, "rows": rows}


def failure(error: BaseException) -> dict[str, Any]:
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    statuses = (getattr(getattr(cause, "response", None), "http_status", None) for cause in chain)
    return {"error": type(error).__name__, "message": str(error), "status": next(filter(None, statuses), None)}


def leave_with_parent(scratch: str) -> None:
    sys.stdin.read()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # wandb-core watches this process, and follows


def main() -> None:
    paths = json.loads(sys.stdin.readline())
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # wandb prints
    scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="svigil-")  # and leaves a log and a socket at each start
    threading.Thread(target=leave_with_parent, args=[scratch]).start()
    os.environ.update(dict.fromkeys(("TMPDIR", "WANDB_CACHE_DIR", "WANDB_DIR"), scratch))
    os.environ.update(SETTINGS)
    os.environ.pop("WANDB_SERVICE", None)
    os.nice(10)
    api = None
    for path in paths:
        try:
            import wandb

            api = api or wandb.Api(timeout=TIMEOUT)
            answer = describe(api, path)
        except Exception as error:
            answer = failure(error)
        print(json.dumps(answer, default=str), file=answers)
        time.sleep(PAUSE)


if __name__ == "__main__":
    main()
