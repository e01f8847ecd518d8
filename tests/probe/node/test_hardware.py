"""Hardware that the lab lacks, as text in the formats that its vendors document."""

import pytest

from svigil.backend.probe.node import hardware

CARDS = ("hsn0", "hsn1", "nmn0")


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def test_infiniband_counts_words_of_four_bytes_on_every_port(tmp_path):
    counters = {"port_rcv_data": "237159415345822\n", "port_xmit_data": "10\n", "port_rcv_packets": "7\n"}
    ports = ("mlx5_0/ports/1", "mlx5_1/ports/1")
    root = lay(
        tmp_path, {f"sys/class/infiniband/{p}/counters/{n}": text for p in ports for n, text in counters.items()}
    )
    assert hardware.infiniband(root) == {"infiniband": 2 * 4 * 237159415345832}


def test_lustre_operations_are_summed_over_metadata_servers(tmp_path):
    old = "snapshot_time             1700000000.160408 secs.usecs\nclose                     100 samples [reqs]\n"
    new = (
        "snapshot_time             1700000000.641291855 secs.nsecs\n"
        "elapsed_time              4308.304133482 secs.nsecs\n"
        "create                    1 samples [reqs]\nintent_lock               20 samples [reqs]\n"
    )
    files = {f"proc/fs/lustre/mdc/scratch-MDT000{n}-mdc-ffff00/md_stats": text for n, text in enumerate((old, new))}
    assert hardware.metadata(lay(tmp_path, files)) == {"metadata": 121}


def test_loopback_and_bonds_are_not_network_traffic(tmp_path):
    names = [f"sys/class/net/{d}/statistics/{way}_bytes" for d in ("eth0", "bond0", "lo") for way in ("rx", "tx")]
    root = lay(tmp_path, dict.fromkeys([*names, "sys/class/net/eth0/device/vendor"], "500\n"))
    assert hardware.network(root) == {"network": 1000}


def slingshot_node(root, telemetry):
    """Two Slingshot cards, each with an interface that shows little of its traffic, and a card for management."""
    files = {f"sys/class/net/{name}/statistics/{way}_bytes": "5\n" for name in CARDS for way in ("rx", "tx")}
    files |= {f"sys/devices/{name}/vendor": "" for name in CARDS}
    files |= {f"sys/devices/{name}": text for name, text in telemetry.items()}
    lay(root, files | {f"sys/class/cxi/cxi{number}/uevent": "" for number in (0, 1)})
    for name in CARDS:
        (root / f"sys/class/net/{name}/device").symlink_to(f"../../../devices/{name}")
    for number in (0, 1):
        (root / f"sys/class/cxi/cxi{number}/device").symlink_to(f"../../../devices/hsn{number}")
    return str(root)


def test_a_slingshot_card_is_counted_by_its_own_counters_and_only_once(tmp_path):
    names = [f"hsn{number}/telemetry/hni_sts_{way}_ok_octets" for number in (0, 1) for way in ("rx", "tx")]
    root = slingshot_node(tmp_path, dict.fromkeys(names, "1000000@1700000000.123456789\n"))
    assert hardware.network(root) == {"network": 4_000_000 + 10}


def test_a_slingshot_card_without_counters_is_not_taken_for_idle(tmp_path):
    root = slingshot_node(tmp_path, {f"hsn0/telemetry/hni_sts_{way}_ok_octets": "7@1.0\n" for way in ("rx", "tx")})
    with pytest.raises(hardware.Absent, match="not measured: Slingshot"):
        hardware.network(root)


def test_another_kind_of_rdma_is_said_to_be_unmeasured(tmp_path):
    root = lay(tmp_path, {"sys/class/infiniband/efa_0/ports/1/state": "4: ACTIVE\n"})
    with pytest.raises(hardware.Absent, match="RDMA is not measured"):
        hardware.infiniband(root)


@pytest.mark.parametrize("reader", [hardware.network, hardware.infiniband, hardware.metadata])
def test_a_missing_source_is_absent_and_not_zero(tmp_path, reader):
    with pytest.raises(hardware.Absent, match=r"^no "):
        reader(str(tmp_path))
