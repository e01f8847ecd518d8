import pytest

from svigil.backend.config import Config, Profile
from svigil.backend.errors import InputError
from svigil.backend.link import isambard
from svigil.backend.link.routes import choose_profile, cluster_names

ALIAS = "a1b.aip2.isambard"


@pytest.fixture(autouse=True)
def landmark(tmp_path, monkeypatch):
    monkeypatch.setattr(isambard, "LANDMARK", str(tmp_path / "brics"))
    return tmp_path / "brics"


@pytest.fixture
def ssh_config(tmp_path):
    """A config that includes what clifton writes for these aliases."""

    def write(*aliases, more=""):
        shared = "Host jump.aip2.isambard\n\tHostname jump.example\nHost *.aip2.isambard !jump.*\n\tProxyJump %r@j\n"
        (tmp_path / "config_clifton").write_text(shared + "".join(f"Host {alias}\n\tUser u\n" for alias in aliases))
        (tmp_path / "config").write_text(f'Include "{tmp_path}/config*" {tmp_path}/none # both\n{more}')
        return str(tmp_path / "config")

    return write


def test_without_a_host_it_is_this_machine():
    assert choose_profile(Config(), None, None) == (None, Profile())


@pytest.mark.parametrize(
    ("host", "file", "said"),
    [("ssh hpc", None, "not an ssh alias"), ("-p22", None, "not an ssh alias"), ("hpc", "/none", "no ssh config")],
)
def test_a_mistyped_argument_is_refused_rather_than_taken_for_an_outage(host, file, said):
    with pytest.raises(InputError, match=said):
        choose_profile(Config(), host, file)


def test_an_alias_needs_no_profile(ssh_config):
    assert choose_profile(Config(), "hpc", path := ssh_config()) == ("hpc", Profile(host="hpc", ssh_config=path))


@pytest.mark.parametrize("host", [None, "uni", "UNI", "hpc"])
def test_a_profile_is_found_by_default_by_name_and_by_its_alias(ssh_config, host):
    uni = Profile(host="hpc", poll_floor=30, ssh_config=ssh_config())
    assert choose_profile(Config(default_cluster="uni", clusters={"uni": uni}), host, None) == ("uni", uni)


@pytest.mark.parametrize("host", ["isambard", "Isambard", ALIAS, "a1b.aip2"])
def test_isambard_has_a_short_label_and_its_rules(ssh_config, host):
    label, profile = choose_profile(Config(), host, ssh_config(ALIAS))
    assert (label, profile.host, profile.renew, profile.end_with_certificate) == (
        "isambard",
        ALIAS,
        "clifton auth",
        True,
    )
    assert (profile.max_time, profile.max_gpus, profile.cpus_per_gpu, profile.poll_floor) == (86400, 32, 72, 60)


def test_several_projects_are_listed_and_told_apart(ssh_config):
    path = ssh_config(ALIAS, "c2d.3.isambard")
    with pytest.raises(InputError, match=f"{ALIAS}, c2d.3.isambard"):
        choose_profile(Config(), "isambard", path)
    assert cluster_names(Config(), path) == ["a1b.aip2", "c2d.3"]
    label, without_gpus = choose_profile(Config(), "c2d.3", path)
    assert (label, without_gpus.host, without_gpus.max_gpus, without_gpus.poll_floor) == (
        "c2d.3",
        "c2d.3.isambard",
        None,
        60,
    )


def test_without_an_alias_the_user_is_sent_to_clifton(ssh_config):
    with pytest.raises(InputError, match="clifton auth"):
        choose_profile(Config(), "isambard", ssh_config())


@pytest.mark.parametrize("alias", ["isambard", "brics"])
def test_an_alias_of_the_users_own_gets_the_rules_too(ssh_config, alias):
    path = ssh_config(ALIAS, more=f"Host={alias}\n  HostName login.isambard.ac.uk\n")
    label, profile = choose_profile(Config(), alias, path)
    assert (label, profile.host, profile.poll_floor) == (alias, alias, 60)


@pytest.mark.parametrize("host", ["isambard", ALIAS])
def test_the_user_can_change_the_limits_but_not_quicken_the_pace(ssh_config, host):
    config = Config(clusters={"isambard": Profile(max_gpus=64, poll_floor=5)})
    _, profile = choose_profile(config, host, ssh_config(ALIAS))
    assert (profile.host, profile.max_gpus, profile.poll_floor, profile.cpus_per_gpu) == (ALIAS, 64, 60, 72)


@pytest.mark.parametrize("host", [None, "isambard"])
def test_isambards_login_host_is_recognised(landmark, host):
    landmark.mkdir()
    label, profile = choose_profile(Config(), host, None)
    assert (label, profile.host, profile.poll_floor) == ("isambard", None, 60)


def test_each_cluster_is_offered_once(ssh_config):
    config = Config(default_cluster="other", clusters={"uni": Profile(host="hpc"), "ai": Profile(host=ALIAS)})
    assert cluster_names(config, ssh_config(ALIAS)) == ["uni", "ai", "other"]
    assert cluster_names(Config(), ssh_config(ALIAS)) == ["isambard"]
