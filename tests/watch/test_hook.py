import json

import pytest

from svigil.backend.errors import InputError
from svigil.backend.model.events import Event, Kind
from svigil.backend.watch import hook

EVENT = Event(kind=Kind.FAILED, job="7", name="$(touch x)\udcff", title="Failed", subject="")


async def test_the_event_arrives_as_json_on_stdin(tmp_path):
    await hook.run_hook(f"cat > {tmp_path}/event", EVENT, "lab")

    got = json.loads((tmp_path / "event").read_text())
    assert (got["cluster"], got["kind"], got["name"]) == ("lab", "failed", EVENT.name)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [("echo no token >&2; exit 3", "failed: no token"), (["/absent"], "did not start"), ("sleep 600", "was ended")],
)
async def test_a_command_that_goes_wrong_is_explained(command, complaint, monkeypatch):
    monkeypatch.setattr(hook, "TIMEOUT", 0.2 if "sleep" in command else 60)

    with pytest.raises(InputError, match=complaint):
        await hook.run_hook(command, EVENT, "lab")
