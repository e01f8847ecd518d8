import os
from pathlib import Path

import pytest

from svigil.backend.local_store import decode, local_state_dir, prune_beside, read_record, write_record


def test_a_record_is_private_and_carries_its_format(tmp_path):
    write_record(path := tmp_path / "kind/one.json", {"theme": "light"})
    assert (read_record(path), path.stat().st_mode & 0o777) == ({"format": 1, "theme": "light"}, 0o600)


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b'{"format": 2}', b"\xff", pytest.param(b"[" * 10**5, id="deep")])
def test_every_unusable_record_raises_the_same_error(data):
    with pytest.raises(ValueError):  # noqa: PT011
        decode(data)


def test_pruning_spares_recent_records_and_the_one_in_use(tmp_path):
    for name in ("kept", "old", "new"):
        write_record(tmp_path / "kind" / name, {})
    for name in ("kept", "old"):
        os.utime(tmp_path / "kind" / name, (0, 0))
    prune_beside(tmp_path / "kind/kept")
    assert sorted(os.listdir(tmp_path / "kind")) == ["kept", "new"]


@pytest.mark.parametrize("home", ["", "relative"])
def test_a_state_home_that_is_not_absolute_is_ignored(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", home)
    assert local_state_dir() == Path.home() / ".local/state/svigil/local"
