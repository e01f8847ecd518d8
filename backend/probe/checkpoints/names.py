"""Tells a checkpoint from other files by its name."""

import re
from typing import List

_ALWAYS = re.compile(r".+\.(?:ckpt|cpt|chk|keras|nemo|pdparams|restart)|restart\.\d+")
_TENSORS = re.compile(r".+\.(?:pt|pth|pth\.tar|pt\.tar|safetensors|msgpack|distcp)")
# Files of these formats hold data as often as they hold a model.
_GENERAL = re.compile(r".+\.(?:h5|hdf5|pkl|pickle|npz|bin|zip|tar|jld2|joblib|rds|eqx|index)|[a-z]+[-_]\d+")
_MODEL = re.compile(r"(?i)checkpoint|ckpt|model|weights|snapshot|(?<![a-z])(?:best|last|latest|state)(?![a-z])")
_DATA = re.compile(
    r"(?i)(?<![a-z])(?:pred(?:iction)?s?|embed(?:ding)?s|feat(?:ure)?s|cached?|data(?:set)?|tokens|tokenizer|logits"
    r"|stats|results?|metrics|samples|history|rng|optim(?:izer)?|scheduler|scaler|args|vocab)(?![a-z])"
)
_NOT_A_MODEL = re.compile(r"(?i).*\.(?:png|jpe?g|pdf|svg|gif|mp4|csv|tsv|txt|log|out|err|ya?ml|html|py|sh|md)")
_UNFINISHED = re.compile(r"(?i)^\.|^te?mp[-_.]|[-_.]te?mp(?![a-z])|\.(?:part|partial|incomplete|lock)$")
_FOLDER = re.compile(
    r"(?i)(?:checkpoint|ckpt|global_step|step|iter|epoch)[-_=]?\d+|.+\.ckpt"
    r"|(?:(?:checkpoint|model)[-_])?(?:best|last|latest|final)(?:[-_](?:checkpoint|model))?"
)
# Orbax, TensorFlow and torch.distributed.checkpoint each mark a folder as theirs.
_MARKERS = frozenset(["_CHECKPOINT_METADATA", "saved_model.pb", ".metadata"])


def is_unfinished(name: str) -> bool:
    """Return whether this is the name under which something is written before it is renamed."""
    return bool(_UNFINISHED.search(name))


def is_checkpoint_file(name: str, is_announced: bool = False) -> bool:
    """`is_announced` says that the log calls it a model or a checkpoint, which settles an unusual name."""
    if is_unfinished(name) or _NOT_A_MODEL.fullmatch(name):
        return False
    if _ALWAYS.fullmatch(name):
        return True
    if _DATA.search(name) and not re.search("(?i)checkpoint|ckpt", name):
        return False
    if name.endswith(".json"):
        return is_announced and bool(_MODEL.search(name)) and "trainer_state" not in name
    return is_announced or bool(_TENSORS.fullmatch(name) or (_GENERAL.fullmatch(name) and _MODEL.search(name)))


def is_checkpoint_folder(name: str, contents: List[str]) -> bool:
    """Return whether the folder is one checkpoint, as opposed to a place where several are kept."""
    if not _MARKERS.isdisjoint(contents):
        return True
    return bool(_FOLDER.fullmatch(name)) and any(is_checkpoint_file(each) for each in contents)
