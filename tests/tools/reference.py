"""Writes the generated tables under docs/ from the code: `make reference`."""

import json

from msgspec import NODEFAULT, inspect

from svigil.backend.config import Config
from svigil.backend.config.table import Duration
from svigil.backend.diagnosis.problems import table
from svigil.backend.model.findings import Blame
from svigil.backend.model.units import format_duration
from svigil.tui.keys import GROUPS
from tests.cluster.harness import ROOT

MARKER = "<!-- The rest is written by `make reference`. -->\n"


def config_tables(struct, name=""):
    rows, nested = [], []
    for field in struct.fields:
        path, kinds = f"{name}.{field.encode_name}".lstrip("."), list(_within(field.type))
        about = next((k.extra_json_schema["description"] for k in kinds if isinstance(k, inspect.Metadata)), "")
        if table := next((kind for kind in kinds if isinstance(kind, inspect.StructType)), None):
            keyed = any(isinstance(kind, inspect.DictType) for kind in kinds)
            listed = any(isinstance(kind, inspect.CollectionType) for kind in kinds)
            nested.append((table, f"[{path}]" if listed else path + ".NAME" * keyed))
        if about or not table:
            assert about, f"{path} needs an about()"
            rows.append(f"| `{field.encode_name}` | {_spelled(field.default)} | {about.replace('|', chr(92) + '|')} |")
    yield f"\n## {f'`[{name}]`' if name else 'Top level'}\n\n| Key | Default | Meaning |\n|---|---|---|"
    yield from rows
    for table, path in nested:
        yield from config_tables(table, path)


def key_tables():
    for group, keys in GROUPS.items():
        yield f"\n## {group}\n\n| Keys | Does | Name in `[keys]` |\n|---|---|---|"
        yield from (f"| {' '.join(f'`{word}`' for word in key.shown)} | {key.help} | `{key.name}` |" for key in keys)


def kind_table():
    yield "\n| `blame` | A plain rerun | `kind` |\n|---|---|---|"
    for blame in (*Blame, None):
        for helps, words in {True: "can help", False: "will not help", None: "may or may not help"}.items():
            problems = table().problems.items()
            if names := [f"`{name}`" for name, each in problems if (each.blame, each.rerun_helps) == (blame, helps)]:
                yield f"| `{blame or 'null'}` | {words} | {', '.join(names)} |"


def pages():
    generated = {
        "reference/config": config_tables(inspect.type_info(Config)),
        "reference/kinds": kind_table(),
        "reference/keys": key_tables(),
    }
    for name, lines in generated.items():
        path = ROOT / f"docs/{name}.md"
        yield path, path.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


def _within(kind):
    yield kind
    for attribute in ("type", "item_type", "value_type"):
        if hasattr(kind, attribute):
            yield from _within(getattr(kind, attribute))
    for option in getattr(kind, "types", ()):
        yield from _within(option)


def _spelled(default):
    if default is None or default is NODEFAULT or default == ():
        return ""
    value = format_duration(default) if isinstance(default, Duration) else default
    return f"`{json.dumps(sorted(value) if isinstance(value, frozenset) else value)}`"


if __name__ == "__main__":
    for path, text in list(pages()):
        path.write_text(text)
