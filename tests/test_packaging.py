import os
import subprocess
import sys
import zipfile

from tests.cluster.harness import ROOT


def test_a_wheel_from_a_git_url_holds_only_svigil_and_runs_outside_the_checkout(tmp_path):
    def run(*argv, **options):
        return subprocess.run(argv, check=True, capture_output=True, text=True, cwd=tmp_path, **options).stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", f"git+{ROOT.as_uri()}")
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"svigil"}
    assert {"svigil/themes/svigil.tcss", "svigil/themes/dark.toml"} <= set(names)

    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", wheel)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    (tmp_path / "job.out").write_text("ModuleNotFoundError: No module named 'torch'\n")
    assert run("site/bin/svigil", "--version", env=environment).startswith("svigil 0.")
    assert "missing_module" in run("site/bin/svigil", "diagnose", "job.out", "--json", env=environment)
    assert os.access(tmp_path / "site/svigil/backend/link/ssh/askpass", os.X_OK)
