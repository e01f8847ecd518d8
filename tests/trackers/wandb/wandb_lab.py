"""The real wandb, kept to this machine: runs that it writes offline, and a loopback server for its client."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "0123456789abcdef0123456789abcdef01234567"

# Offline, with no system statistics: collecting those would ask a cloud's metadata address.
WRITER = """
import json, os, sys, time, wandb

for plan in json.loads(sys.argv[1]):
    os.environ.update(plan["slurm"])
    wandb.teardown()
    settings = wandb.Settings(mode="offline", x_disable_stats=True)
    run = wandb.init(project="tests", name=plan["name"], config=plan["config"], dir=plan["dir"], settings=settings)
    began = time.time()
    for step in range(plan["steps"]):
        loss = float("nan") if step >= plan.get("nan_from", 1e9) else 1 / (step + 1)
        row = {"loss": loss, "optimiser": {"lr": 0.1}, "note": "x" * plan.get("padding", 0)}
        run.log(row | ({"val_loss": 2.0} if step == 777 else {}))
    run.finish(plan.get("exit_code", 0))
    for name in plan["slurm"]:
        del os.environ[name]
"""


def environment(home, base_url="http://127.0.0.1:9"):
    return {
        "HOME": str(home),
        "NETRC": str(home / "netrc"),
        "WANDB_CONFIG_DIR": str(home / "settings"),
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_BASE_URL": base_url,
        "NO_PROXY": "127.0.0.1",
    }


def write_runs(home, plans):
    """Each plan's run folder, by name."""
    for plan in plans:
        plan["dir"] = str(home / plan["name"])
        os.mkdir(plan["dir"])
    variables = {"PATH": os.environ["PATH"], "WANDB_MODE": "offline", **environment(home)}
    command = [sys.executable, "-c", WRITER, json.dumps(plans)]
    done = subprocess.run(command, env=variables, cwd=home, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return {plan["name"]: next((home / plan["name"] / "wandb").glob("offline-run-*")) for plan in plans}


class WandbServer(ThreadingHTTPServer):
    """Answers the GraphQL queries that `wandb.Api` makes for one run."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}
        self.status = 200
        self.queries = []
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a client that was killed

    def answer(self, query, variables):
        if "viewer" in query.lower() and "run(" not in query:
            return {"viewer": {"id": "1", "entity": "team", "username": "user", "teams": {"edges": []}}}
        if not (run := self.runs.get(variables.get("name"))):
            return {"project": {"run": None}}
        if "history(samples" in query:
            return {"project": {"run": {"history": [json.dumps(row) for row in run["rows"][:-1]]}}}
        fields = {
            "id": "1",
            "name": variables["name"],
            "displayName": run["name"],
            "state": run["state"],
            "config": json.dumps({name: {"value": value} for name, value in run["config"].items()}),
            "summaryMetrics": json.dumps(run["rows"][-1]),
        }
        return {"project": {"run": fields}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.queries.append(request["query"])
        self.server.answering.wait()
        fine = self.server.status == 200
        answer = {"data": self.server.answer(request["query"], request.get("variables") or {})} if fine else {}
        body = json.dumps(answer or {"errors": [{"message": "no"}]}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
