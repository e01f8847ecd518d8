"""The first code to run on the login host or a node: it makes the probe's sources importable from memory."""

import importlib
import json
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Dict, Optional


class Sources:
    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> Optional[ModuleSpec]:
        return ModuleSpec(name, self, is_package=True) if name.startswith("svigil") else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources.get(module.__name__, ""), module.__name__, "exec"), vars(module))


if __name__ == "__main__":
    main, sources = json.loads(sys.stdin.buffer.readline())
    sys.meta_path.insert(0, Sources(sources))
    importlib.import_module(main).main()
