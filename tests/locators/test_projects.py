from svigil.backend.locators.projects import names_of
from svigil.backend.probe.host.repositories import roots


def test_a_project_is_a_repository_or_a_folder_or_the_parent_of_numbered_folders():
    folders = {"/me/vit/jobs": "/me/vit", "/me/vit": "/me/vit", "/me/a/etl": None, "/me/b/etl": None}
    folders |= {f"/me/slab/calc_{n:02}": None for n in range(3)} | {"/me/llama2": None, "/me/llama3": None}
    assert list(names_of(folders).values()) == ["vit", "vit", "a/etl", "b/etl", *["slab"] * 3, "llama2", "llama3"]


def test_a_worktree_is_a_repository_and_a_home_is_none(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (".git", "plain", "tree/src"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "tree/.git").write_text("gitdir: elsewhere")
    assert roots([f"{tmp_path}/plain", f"{tmp_path}/tree/src"]) == [None, f"{tmp_path}/tree"]
