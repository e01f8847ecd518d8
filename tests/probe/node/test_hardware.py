"""Hardware that the lab lacks, as text in the formats that its vendors document."""

import pytest

from svigil.backend.probe.node import hardware

M = 1 << 20
FOUR_GPUS = "0, GPU-aa, 100, 70000\n1, GPU-bb, 20, 1000\n2, GPU-cc, 40, 3000\n3, GPU-dd, 0, 1\n"


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        lay(tmp_path, {"nvidia-smi": f"#!/bin/sh\n{script}\n"})
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize("devices", ["1,2", "GPU-bb,GPU-cc"])
def test_other_jobs_gpus_are_left_out(nvidia_smi, devices):
    nvidia_smi(f"printf '{FOUR_GPUS}'")
    assert hardware.gpus(devices) == {"gpu": 0.3, "gpu_memory": 4000 * M}


def test_gpus_that_a_cgroup_has_renumbered_are_all_the_jobs():
    assert hardware.parse_gpus("0, GPU-cc, 40, 3000\n", ["2"]) == {"gpu": 0.4, "gpu_memory": 3000 * M}


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (None, "no nvidia-smi"),
        ("echo '0, GPU-aa, [N/A], [Insufficient Permissions]'", "gives no use"),
        ("echo '0, GPU-aa, [Not Supported], 12'", "gives no use"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "version mismatch"),
    ],
)
def test_a_gpu_that_cannot_be_read_is_absent_and_not_idle(nvidia_smi, script, why):
    if script:
        nvidia_smi(script)
    with pytest.raises(hardware.Absent, match=why):
        hardware.gpus("0")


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


@pytest.mark.parametrize("reader", [hardware.network, hardware.infiniband, hardware.metadata])
def test_a_missing_source_is_absent_and_not_zero(tmp_path, reader):
    with pytest.raises(hardware.Absent, match=r"^no "):
        reader(str(tmp_path))
