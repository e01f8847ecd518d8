"""Whether the W&B server accepts the user's key. It looks where wandb does, without its slow import."""

import asyncio
import base64
import configparser
import json
import netrc
import os
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from svigil.backend.config.wandb import WandbSettings
from svigil.backend.doctor.checks import Check

TIMEOUT = 10
LOG_IN = "Run `wandb login --relogin`. Runs whose files are on the cluster are read without it."


async def check_wandb(settings: WandbSettings) -> Check:
    if not (settings.enabled and settings.api):
        return Check("wandb", "skipped", "the config says not to ask its server")
    if os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled"):
        return Check("wandb", "skipped", f"WANDB_MODE is {os.environ['WANDB_MODE']}")
    if os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return Check("wandb", "skipped", "an identity token is set, which only wandb itself can try")
    server = _server()
    try:
        host = urlsplit(server).netloc
        if not (key := os.environ.get("WANDB_API_KEY") or _stored_key(host)):
            return Check("wandb", "warning", "not logged in on this machine", LOG_IN.replace(" --relogin", ""))
        user = await asyncio.to_thread(_viewer, server, key)
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        if not (isinstance(error, HTTPError) and error.code in (401, 403)):
            cause = getattr(error, "reason", error) if isinstance(error, OSError) else "its answer is not W&B's"
            return Check("wandb", "warning", f"cannot ask {server}: {cause}", "Check the network, and WANDB_BASE_URL.")
        user = None
    if not user:
        return Check("wandb", "warning", f"{host} does not accept the key", LOG_IN)
    return Check("wandb", "ok", f"logged in to {host} as {user}")


def _server() -> str:
    settings = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error, ValueError):
        settings.read(Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser() / "settings")
    usual = settings.get("default", "base_url", fallback="https://api.wandb.ai")
    return (os.environ.get("WANDB_BASE_URL") or usual).rstrip("/")


def _stored_key(host: str) -> str | None:
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        entry = netrc.netrc(os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))).hosts.get(host)
        return entry[2] if entry else None
    return None


def _viewer(server: str, key: str) -> str | None:
    query = json.dumps({"query": "{ viewer { username } }"}).encode()
    request = Request(f"{server}/graphql", query, {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(f'api:{key}'.encode()).decode()}")
    with urlopen(request, timeout=TIMEOUT) as response:
        viewer = json.loads(response.read(1 << 16))["data"]["viewer"]
    return str(viewer["username"]) if viewer else None
