import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from svigil.backend.config.wandb import WandbSettings
from svigil.backend.doctor.wandb import check_wandb
from tests.link.terminal import Terminal


def doctor(lab, *flags):
    result = lab.svigil(*flags, "doctor", "--json")
    return result.returncode, {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def statuses(checks, *names):
    return [checks[name]["status"] for name in names]


def test_all_is_well_on_isambard_through_its_jump_host(lab):
    code, checks = doctor(lab, "--host", "isambard", "--ssh-config", lab.ssh_config)
    assert code == 0 and statuses(checks, "link", "certificate", "slurm", "accounting", "state") == ["ok"] * 5
    assert checks["profile"]["detail"] == "isambard: 32 GPUs, 24h a job, 72 CPUs a GPU, 60 s between polls"
    assert "through jump.demo.aip2.isambard, by asyncssh" in checks["link"]["detail"]
    assert checks["slurm"]["detail"] == f"{lab.run('sinfo', '--version').split()[1]} on cluster lab{lab.port}"


def test_an_expired_certificate_comes_with_the_command_that_renews_it(lab):
    lab.control("cert", "-2h:-1h")
    try:
        code, checks = doctor(lab, "--host", "isambard", "--ssh-config", lab.ssh_config)
    finally:
        lab.control("cert", "+12h")
    assert code == 1 and statuses(checks, "link", "slurm") == ["error", "skipped"]
    assert "certificate expired" in checks["link"]["detail"] and checks["link"]["fix"] == "Run `clifton auth`."


def test_accounting_that_is_down_and_a_state_folder_that_cannot_be_written_are_warnings(lab):
    lab.run("install", "-d", "-m", "500", lab.state)
    lab.control("stop", "slurmdbd")
    try:
        code, checks = doctor(lab)
    finally:
        lab.control("start", "slurmdbd")
    assert code == 0 and statuses(checks, "slurm", "accounting", "state") == ["ok", "warning", "warning"]
    assert "accounting is down" in checks["accounting"]["fix"] and "Permission denied" in checks["state"]["detail"]


def test_slurm_missing_from_the_path_suggests_a_set_up_line(lab):
    lab.write("bin/squeue", "#!/bin/sh\nexit 127\n")
    lab.configure(f'[clusters.lab]\nhost = "lab"\nsetup = "PATH={lab.work}/bin:$PATH"\n')
    code, checks = doctor(lab, *lab.remote)
    assert code == 1 and "module load slurm" in checks["slurm"]["fix"]


def test_a_broken_config_and_a_poor_terminal_each_get_their_fix(tmp_path):
    (tmp_path / "config.toml").write_text("read_onyl = true\n")
    with Terminal("--config", tmp_path / "config.toml", "doctor", size=(200, 10), TERM="xterm", LANG="C") as terminal:
        assert terminal.wait() == 1
    for words in ("x config", "Did you mean read_only?", "200x10, 16 colours, ASCII", "60x15", "256color", "UTF-8"):
        assert words in terminal.text


@pytest.fixture
def wandb_server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            known = base64.b64decode(self.headers["Authorization"].split()[1]) == b"api:good"
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"data": {"viewer": {"username": "ada"} if known else None}}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("no_proxy", "*")
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("key", "status", "words"),
    [("good", "ok", "as ada"), ("stale", "warning", "does not accept"), (None, "warning", "not logged in")],
)
async def test_the_wandb_key_is_tried_on_the_server(wandb_server, tmp_path, key, status, words):
    if key:
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1:{wandb_server.server_port}\n login user\n password {key}\n")
    check = await check_wandb(WandbSettings())
    assert check.status == status and words in check.detail and (status == "ok" or "wandb login" in check.fix)


async def test_a_wandb_server_that_is_away_is_not_blamed_on_the_key(wandb_server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "good")
    wandb_server.shutdown()
    wandb_server.server_close()
    assert "Connection refused" in (await check_wandb(WandbSettings())).detail


def test_a_site_that_hides_its_nodes_is_a_warning_that_says_what_is_lost(strict_lab):
    code, checks = doctor(strict_lab)
    assert code == 0 and statuses(checks, "slurm", "accounting") == ["warning", "ok"]
    assert "hides its nodes" in checks["slurm"]["detail"] and "What is free" in checks["slurm"]["fix"]
