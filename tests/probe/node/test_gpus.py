"""GPUs, which the lab lacks, as text in the formats of nvidia-smi and of AMD's sysfs."""

from contextlib import closing, suppress

import pytest

from svigil.backend.probe.node import gpus
from svigil.backend.probe.node.gpus import Amd, Nvidia
from svigil.backend.probe.node.hardware import Absent
from tests.probe.node.test_hardware import lay
from tests.waiting import until

M = 1 << 20


def row(index=0, use="90", reasons="0x0000000000000000", power="612.50", memory="2000"):
    return f"{index}, GPU-{index}{index}, {use}, {memory}, 81559, 40, {power}, 700.00, 1755, 1980, 61, 3, 0, {reasons}"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(*rows, before=""):
        lay(tmp_path, {"nvidia-smi": "\n".join(["#!/bin/sh", before, *(f"echo '{each}'" for each in rows)])})
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def test_each_figure_is_read_in_its_unit(nvidia_smi):
    nvidia_smi(row())
    expected = {"gpu": 0.9, "gpu_memory": 2000 * M, "gpu_memory_limit": 81559 * M, "gpu_memory_busy": 0.4}
    expected |= {"gpu_power": 612.5, "gpu_power_limit": 700, "gpu_clock": 1755, "gpu_top_clock": 1980}
    expected |= {"gpu_temperature": 61, "gpu_corrected": 3, "gpu_uncorrected": 0}
    assert Nvidia(["0"]).look() == {"0": expected | {"gpu_capped": 0, "gpu_hot": 0, "gpu_braked": 0}}


@pytest.mark.parametrize(
    ("mask", "active"),
    [(0x01, []), (0x02, []), (0x04, ["capped"]), (0x20, ["hot"]), (0x48, ["hot"]), (0x88, ["braked"])],
)
def test_only_some_reasons_for_a_low_clock_are_slowdowns(nvidia_smi, mask, active):
    nvidia_smi(row(reasons=f"0x{mask:016X}"))
    values = Nvidia(["0"]).look()["0"]
    assert [name for name in ("capped", "hot", "braked") if values[f"gpu_{name}"]] == active


def test_a_gpu_at_rest_is_not_held_back_by_its_power_cap(nvidia_smi):
    nvidia_smi(row(use="0", power="41.00", reasons="0x0000000000000004"))
    assert Nvidia(["0"]).look()["0"]["gpu_capped"] == 0


def test_a_gpu_that_no_program_has_opened_is_idle_whatever_it_says(nvidia_smi):
    nvidia_smi(row(use="100", memory="0"))
    values = Nvidia(["0"]).look()["0"]
    assert (values["gpu"], values["gpu_memory_busy"], values["gpu_power"]) == (0, 0, 612.5)


@pytest.mark.parametrize("devices", [["1", "2"], ["GPU-11", "GPU-22"]])
def test_other_jobs_gpus_are_left_out(nvidia_smi, devices):
    nvidia_smi(*map(row, range(4)))
    assert list(Nvidia(devices).look()) == ["1", "2"]


def test_gpus_that_a_cgroup_has_renumbered_are_all_the_jobs(nvidia_smi):
    nvidia_smi(row(0), "WARNING: infoROM is corrupted at gpu 0000:3B:00.0")
    assert list(Nvidia(["2"]).look()) == ["0"]


@pytest.mark.parametrize("nothing", ["[N/A]", "N/A", "[Not Supported]", "[Insufficient Permissions]"])
def test_a_figure_that_is_not_given_costs_only_itself(nvidia_smi, nothing):
    nvidia_smi(row(use=nothing, reasons=nothing))
    values = Nvidia(["0"]).look()["0"]
    assert values["gpu_power"] == 612.5 and not values.keys() & {"gpu", "gpu_hot"}


def test_a_mig_slice_has_its_cards_health_but_not_its_neighbours_power(nvidia_smi):
    nvidia_smi(row(use="[N/A]"))
    values = Nvidia(["MIG-aa"]).look()["0"]
    assert values["gpu_temperature"] == 61 and not values.keys() & {"gpu", "gpu_memory", "gpu_power"}
    nvidia_smi(row(0), row(1))
    assert Nvidia(["MIG-aa", "MIG-bb"]).look() == {}


def test_a_field_that_the_driver_does_not_know_costs_only_itself(nvidia_smi):
    refusal = 'Field "clocks_throttle_reasons.active" is not a valid field to query.'
    nvidia_smi(row().rpartition(",")[0], before=f"case $1 in *throttle*) echo '{refusal}'; exit 2 ;; esac")
    values = Nvidia(["0"]).look()["0"]
    assert values["gpu"] == 0.9 and "gpu_hot" not in values


def test_a_missing_or_failing_tool_is_named(nvidia_smi):
    with pytest.raises(Absent, match="no nvidia-smi"):
        Nvidia(["0"]).look()
    nvidia_smi(before="echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    with pytest.raises(Absent, match="version mismatch"):
        Nvidia(["0"]).look()


def test_one_that_hangs_is_not_started_again_until_it_has_answered(nvidia_smi, tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "PATIENCE", 0.05)
    nvidia_smi(row(), before=f"echo >>{tmp_path}/starts; until [ -e {tmp_path}/go ]; do /bin/sleep 0.05; done")

    def answer():
        with suppress(Absent):
            return reader.look()

    with closing(Nvidia(["0"])) as reader:
        for _ in range(3):
            with pytest.raises(Absent, match="gave no answer"):
                reader.look()
        (tmp_path / "go").touch()
        assert until(answer)["0"]["gpu"] == 0.9
    assert (tmp_path / "starts").read_text() == "\n"


def amd_node(root, hidden=()):
    """A CPU, and GPUs whose order in the compute driver is not DRM's. The last is a die without a power sensor."""
    files = {"sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\ndrm_render_minor 0\n"}
    for node, minor, busy, power in ((2, 130, 10, 91_000_000), (9, 128, 20, 500_000_000), (10, 129, 30, 0)):
        files[f"sys/class/kfd/kfd/topology/nodes/{node}/properties"] = f"simd_count 440\ndrm_render_minor {minor}\n"
        sensors = {"gpu_busy_percent": busy, "mem_info_vram_used": M, "hwmon/hwmon4/power1_average": power}
        files |= {f"sys/class/drm/renderD{minor}/device/{name}": f"{value}\n" for name, value in sensors.items()}
        if minor not in hidden:
            files[f"dev/dri/renderD{minor}"] = ""
    return lay(root, files)


def test_amd_gpus_are_counted_in_the_compute_drivers_order(tmp_path):
    assert Amd(["1", "2"], amd_node(tmp_path)).look() == {
        "1": {"gpu": 0.2, "gpu_memory": M, "gpu_power": 500},
        "2": {"gpu": 0.3, "gpu_memory": M},
    }


def test_amd_gpus_that_a_cgroup_hides_are_not_counted(tmp_path):
    assert Amd(["0"], amd_node(tmp_path, hidden=(130, 129))).look()["0"]["gpu"] == 0.2
