"""Accounting drops the quotes of a command line. This judges whether they may have mattered to a script."""

import re
from collections.abc import Sequence
from itertools import pairwise

# An option with such a name is there to carry other options.
_CARRIES_OPTIONS = re.compile(
    r"(?i)-+(?:\w+[-_])*(?:opts?|options?|args?|arguments|flags?|params?|extras?|overrides?|cmd|command)(?:=-.*)?"
)


def may_have_been_quoted(spelled: str, words: Sequence[str], script: str) -> bool:
    """Whether there is a likely way to read the arguments other than one for each word. `spelled` is their text."""
    code = re.sub(r"(?m)^\s*#.*", "", script)
    if re.search(r"\s\s|\s$|[^\S ]", spelled):  # an empty argument, or one that holds white space
        return True
    numbered = [int(number) for number in re.findall(r"\$\{?([1-9]\d?)(?![\d:-])", code)]
    if numbered and not re.search(r"\$\{?[@*]|\bshift\b|\$\{[1-9]:?-", code):
        return len(words) > max(max(numbered), 1)
    if any(_takes_a_value(before, code) and word.startswith("-") for before, word in pairwise(words)):
        return True
    has_options = False
    for before, word in pairwise(words):
        is_option = before.startswith("-")
        has_options |= is_option
        if word.startswith("-") or (is_option and "=" not in before):
            continue
        # A word that follows an option's value may be the rest of that value, even if it looks like `bs=2`.
        if "=" not in word[1:] or (has_options and "=" in before.partition("=")[2 if is_option else 1]):
            return True
    return False


def _takes_a_value(word: str, code: str) -> bool:
    """Whether this is an option whose value may itself look like options, by its name or by the script's own parser."""
    if not word.startswith("-"):
        return False
    in_getopts = len(word) == 2 and re.search(rf"\bgetopts +\S*{re.escape(word[1])}:", code)
    in_case = re.search(rf"""(?s)(?<![\w-]){re.escape(word)}["']?(?: *\|[^)\n]*)?\)(?:(?!;;).)*\$\{{?[12]""", code)
    return bool(_CARRIES_OPTIONS.fullmatch(word) or re.match(r"-[\w-]+=-\D", word) or in_getopts or in_case)
