from types import SimpleNamespace

from tests.cluster.harness import ROOT
from tests.marks import LONG, SLOW, VERSIONED, with_long_first


def test_every_entry_still_names_a_test():
    def exists(entry):
        name, _, test = entry.partition("::")
        path = ROOT / "tests" / name
        return path.exists() and (not test or f"def {test}" in path.read_text())

    assert [entry for entry in SLOW + VERSIONED + LONG if not exists(entry)] == []


def test_each_workers_stretch_begins_with_a_long_test():
    a, b, c, *short = (SimpleNamespace(nodeid=f"tests/{name}") for name in (*LONG[:3], *"12345"))
    assert with_long_first([*short, a, b, c], workers=2) == [a, c, *short[:2], b, *short[2:]]
