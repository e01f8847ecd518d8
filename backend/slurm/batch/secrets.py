"""Finds what looks like a token in a submission, so that it is never stored."""

import re
from collections.abc import Iterator, Sequence

from svigil.backend.probe.host.variables import SECRET_VALUE

WITHHELD = "<withheld>"
_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|wandb|auth)[-_.]?key)"
_IN_A_WORD = re.compile(rf"(?<![a-z])(?P<name>{_NAME}[=: ])\S+|{SECRET_VALUE}", re.IGNORECASE)
# A script also names secrets without holding them, as in `TOKEN=$(cat file)` or `--credentials keys/gcp.json`.
_OF_A_TOKENIZER = r"(?<![be]os[-_])(?<!pad[-_])(?<!unk[-_])(?<!sep[-_])(?<!mask[-_])(?<!stop[-_])"
_IN_A_SCRIPT = re.compile(
    rf"(?P<name>(?:(?<![a-z]){_OF_A_TOKENIZER}{_NAME}=|(?<=[-_]){_OF_A_TOKENIZER}{_NAME} +(?!-)|Bearer "
    rf"""|wandb login (?:--\w+ )*)["']?)(?:eyJ[\w.-]+|[\w+][\w+/=!@%^*-]{{5,}})(?![^\s"',;)&|])|{SECRET_VALUE}""",
    re.IGNORECASE,
)


def option_without_secrets(option: str, value: str) -> str:
    """Every value in `--export` is taken for one."""
    if option == "export":
        return re.sub(r"=[^,]*(?:,(?!\w+(?:[=,]|$))[^,]*)*", f"={WITHHELD}", value)
    return _IN_A_WORD.sub(_masked, value)


def arguments_without_secrets(arguments: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *arguments], arguments, strict=False):
        named = re.fullmatch(rf"--?(?:\S*[-_.])?{_NAME}", before, re.IGNORECASE) and not word.startswith("--")
        yield WITHHELD if named else _IN_A_WORD.sub(_masked, word)


def script_without_secrets(script: str) -> str:
    """It keeps its lines."""
    return _IN_A_SCRIPT.sub(_masked, script)


def holds_secret(script: str) -> bool:
    return bool(_IN_A_SCRIPT.search(script))


def is_secret_parameter(name: str, value: object) -> bool:
    """Judged as it would be on a command line."""
    if isinstance(value, bool):
        return False
    words = [f"--{name}", str(value)]
    return list(arguments_without_secrets(words)) != words or holds_secret(str(value))


def _masked(found: re.Match[str]) -> str:
    return (found["name"] or found["scheme"] or "") + WITHHELD
