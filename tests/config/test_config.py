import pytest

from svigil.backend.config import Config, load_config
from svigil.backend.errors import InputError

CLEAN = '# café\nstall_after = "20s"\n\n[clusters.big]\nhost = "big"\nmax_gpus = 32\nmax_time = "24:00:00"\n'


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "config.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
        return load_config(tmp_path / "config.toml")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("32", '"32"').rstrip().encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, saved):
    config = load(saved)
    assert (config.stall_after, config.clusters["big"].max_gpus, config.clusters["big"].max_time) == (20, 32, 86400)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('stall_aftr = "20s"', "unknown key stall_aftr. Did you mean stall_after?"),
        ("max_gpus = 4", "belongs under [clusters.NAME]"),
        ('[clusters.a]\nstall_after = "1m"', "belongs at the top"),
        ("stall_after = 20", "20s, 20m or 20h"),
        ("stall_after = 20s", "The line is: stall_after = 20s"),
        ("theme = “dark”", "curly quotes"),
        ("[clusters.a]\nmax_gpus = 0", "clusters.NAME.max_gpus is wrong"),
        ('glyphs = "emoji"', "glyphs is wrong"),
        ("#" * (2 << 20), "larger than 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(InputError) as raised:
        load(text)
    assert message in str(raised.value) and "config.toml" in str(raised.value)


def test_only_a_file_that_was_named_has_to_exist(tmp_path):
    assert load_config() == Config()
    with pytest.raises(InputError, match="No such file"):
        load_config(tmp_path / "missing.toml")
