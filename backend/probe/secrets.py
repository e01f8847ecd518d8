"""Tells secrets from settings, and masks them. It is part of the probe, so that a secret can stay on its host.

A secret is known by its form, by its place in a command or a URL, or by its name together with a value that fits.
The patterns are compiled on first use, since most commands never meet a secret.
"""

import re
from functools import lru_cache
from typing import Any, Callable, Iterable, Iterator, List, Optional, Tuple

WITHHELD = "<withheld>"

# The prefixes are those that gitleaks knows, and those of some services that researchers use.
_BEFORE_LETTERS_AND_DIGITS = (
    r"hf_|api_org_|gh[pousr]_|npm_|pplx-|pul-|pnu_|lin_api_|ntn_|do[opr]_v1_|gsk_|r8_|xai-|KGAT_|dapi|AKCp|cmVmd|LTAI"
    r"|(?:[sr]k|shippo)_(?:test|live|prod)_|shp(?:at|ca|pa|ss)_|sntryu_|rubygems_|rdme_|glsa_|PMAK-|xkeysib-|dp\.pt\."
    r"|AGE-SECRET-KEY-|CLOJARS_|p8e-|ico-|EZ[AT]K|s-s4t2(?:ud|af)-|FLWSECK_TEST-"
)
_BEFORE_WORD_CHARACTERS = (
    r"sk-|github_pat_|gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|agent|imt|ffct)-|GR1348941|xox[a-z][-.]|xapp-|AIza|ya29\."
    r"|wandb_v1_|pypi-|hv[sb]\.|nvapi-|SG\.|sha256~|tskey-|dckr_pat_|pscale_|HRKU-|bedrock-api-key-|fo1_|sgp_|eyJ"
    r"|duffel_(?:test|live)_|dt0c01\.|fio-u-|tk-us-|sq0atp-|sm_[aps]at_"
)
_BEFORE_BASE64 = r"ABSK|glc_|sntrys_|ops_eyJ|fm1[ar]_|fm2_|ZXlKaGJHY2lPaU"
# A token may follow a short option, an escape such as `\n` or `%20`, or the code for a colour.
_START = r"(?:(?<![A-Za-z\d])|(?<=\B-[A-Za-z]|\\[nrt]|\dm)|(?<=%[\dA-F]{2}))"
# In each pattern, the first group is the secret.
_BY_FORM = (
    _START + r"((?:" + _BEFORE_LETTERS_AND_DIGITS + r")[A-Za-z\d]{20}[\w-]*)",
    _START + r"((?:" + _BEFORE_WORD_CHARACTERS + r")[\w-]{16}[\w+-]*(?:\.[\w-]{7,})*=*)",
    _START + r"((?:" + _BEFORE_BASE64 + r")[\w+/]{30,}=*)",
    r"(?<![\w~.])([\w~.]{3}\dQ~[\w~.-]{31,34})",  # Azure
    _START + r"((?:AKIA|ASIA|ABIA)[A-Z\d]{16})\b",
    r"(?:\b|(?<=bot))(\d{8,10}:AA[\w-]{30,})",  # Telegram
    r"https?://([\w.%-]{12,200})(?=[:@])(?::[^\s/@]*)?@",  # a token in place of a user's name
    r"(?i)\bBearer +([\w.~+/=-]{8,})",
)
_WORD = r"""["']?((?<=")[^"\n]+|(?<=')[^'\n]+|[^\s"']+)"""
_BY_PLACE = (
    r"://[^/:@\s]*:(?!\d+[/?])([^\s\"']{1,200})@(?!sha256:)(?=[\w\[])",
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+)/([\w/@-]+)",
    r"(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature|(?:api_?)?key|rlkey|auth|code)=([\w.%~+/=-]{6,})",
    r"""(?i)\b(?:authorization["']?[:=] *["']?(?:bearer|basic|token|apikey) +|cookie: +(?=[\w-]+=))([^\s"']+)""",
    r"""\b(?:curl|lftp)\b[^\n|;]{0,500}?[ '"](?:-[a-zA-Z]*u|--(?:proxy-)?user)(?:["'],)?[ =]*["']?[^\s:,"']*[:,]"""
    r"""([^\s"']+)""",
    r"\b(?:sshpass|(?:docker|podman|registry) login\b[^\n|;]{0,200}?) +-p *" + _WORD,
    r"\bmysql\w*\b[^\n|;]{0,200}? -p" + _WORD,
    r"\bredis-cli\b[^\n|;]{0,200}? -a +" + _WORD,
    r"\becho +" + _WORD + r"""["']? *\|[^\n|]{0,200}(?:--password-stdin|--with-token|\bkinit\b|\bsudo -S)""",
    r"\bwandb login +(?:--[\w-]+(?:=\S+)? +)*[\"']?(\w[\w-]{19,})",
    r"\bmachine +\S+ +login +\S+ +password +(\S+)",
    r"\bconfigure set +\w+_(?:key|token) +" + _WORD,
)
_PRIVATE_KEY = r"(?s)-----BEGIN[ A-Z\d]{0,40}PRIVATE KEY[ A-Z]{0,10}-----(.*?)(?:-----END|\Z)"
# Every place and every name that gives a secret away has one of these in it, so most text needs no closer look.
_HINTS = (
    r"://|pass|pw|pat\b|token|secret|key|auth|cred|cookie|sig|jwt|dsn|hook|bearer|code=|curl|lftp|mysql|login|redis"
    r"|kinit|sudo"
)

# These match a name once it has been spelled in lower case, with an underscore between its words.
_SWITCH = r"(?:^|_)(?:no|use|ask|with|skip|needs?|requires?|has|is|show|hide|save|add)_"
_OF_A_TOKENIZER = (
    r"(?:^|_)(?:[bes]os|eot|eod|pad(?:ding)?|unk(?:nown)?|sep|cls|class|mask|stop|start|end|special|blank|image|audio"
    r"|placeholder|initializer|instance|trigger|first|last|next|new|target|per|max|min|num|n|unexpected)_token$"
)
_SERVICES = (
    r"access|secret|private|auth|licen[cs]e|master|encryption|signing|account|subscription|app|client|wandb|hf"
    r"|openai|anthropic|gemini|google|azure|aws|kaggle|comet|neptune|groq|mistral|cohere|together|openrouter"
)
_OF_A_PASSWORD = (
    r"(?:pass(?:wo?r?d|_?phrase|code)|\w_pwd|(?:ssh|db|sql|smtp|mail|ftp|redis|proxy|admin|user)_?(?:pass|pw))\d*$"
)
_OF_A_SERVICE = r"(?:api_?key|(?:^|_)(?:" + _SERVICES + r")_?(?:key|token|secret))\d*$"
_OF_A_TOKEN = r"(?:token|secret|jwt|webhook(?:_url)?)\d*$"
_MAY_BE_OF_A_PASSWORD = r"(?:^|_)(?:pass|pw|pwd|pat|auth|authorization|cookie|credentials?|creds|dsn)$"
_MAY_BE_OF_A_TOKEN = r"(?:^|_)(?:pass(?:wo?r?d)?|token|secrets?|(?:api)?keys?|auth|credentials?|sig|signature)(?:_|$)"

_NAME = r"""(?<![\w.$-])([\w.-]{2,80})(\\?["'], *(?=\\?["'])|(?:\\?["']\]?)? *(?::-|:=|=|:(?!:)) *| +)"""
_VALUE = r"""\\?"([^"\n\x1f]*?)\\?"|'([^'\n\x1f]*)'|\\?["']?((?:(?![,;&|]+[\w.-]+[=:])[^\s"'\x00-\x1f]){1,4000})"""
_NO_VALUE = r"(?i)\d{0,3}|true|false|yes|no|on|off|none|null|\(null\)|n/a|empty|\*+|<[^<>]*>|\[[^\[\]]*\]"
_PATH = r"(?:~|\.\.?)/.*|(?:/[a-z.][\w.@-]*)(?:/[\w.@=,-]*)+|[\w./-]+\.(?:json|txt|pem|ya?ml|key|env|toml|cfg|x)"
_REFERENCE = r"\$[\w{(]|`|\{[\w{]|%[s(]|<withheld>|[a-z_.]+[(\[]"
_WORDLIKE = r"(?:[A-Z]?[a-z]{2,19}|[A-Z]{2,13})(?:[A-Z][a-z]{2,19})*(?:\d{1,4}[A-Za-z]{0,2}\d?)?|\d+"

_NO_TEXT = (int, float, type(None))

Span = Tuple[int, int]


def mask(text: str) -> str:
    """Return the text with WITHHELD in place of each secret. Its lines stay as they are."""
    return _mask_short(text) if len(text) < 1000 else _mask(text)


def mask_words(words: Iterable[str]) -> List[str]:
    """Mask the words of a command line, in which one word can name the secret that the next one holds."""
    words = list(words)
    line = " ".join(words)
    if mask(line) == line:
        return words
    spans = list(_spans(line))
    found = []
    start = 0
    for before, word in zip(["", *words], words):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("-") and is_secret(before, word, whole=True):
            found.append(WITHHELD)
        elif equals and name.startswith("--") and is_secret(name, value, whole=True):
            found.append(name + equals + WITHHELD)
        else:
            own = ((max(first - start, 0), min(last - start, len(word))) for first, last in spans)
            found.append(_without(word, (span for span in own if span[0] < span[1])))
        start += len(word) + 1
    return found


def masked(value: Any) -> Any:
    """Mask all the text in a value that is made of dicts, lists and tuples."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {
            _mask_key(name): item if isinstance(item, _NO_TEXT) else _masked_item(name, item)
            for name, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        items = [masked(item) for item in value]
        is_command = all(isinstance(item, str) for item in items) and any(item[:1] == "-" for item in items)
        return mask_words(items) if is_command else items
    return value


def is_secret(name: str, value: str, whole: bool = False) -> bool:
    """Whether a variable or a parameter holds a secret. With `whole`, one within a longer value does not count."""
    fits = _test_for(name)
    if fits and not re.fullmatch(_NO_VALUE, value) and not re.fullmatch(_PATH, value) and fits(value):
        return True
    return not whole and mask(value) != value


def is_masked_copy(stored: str, original: str) -> bool:
    """Whether masking could have made `stored` of `original`, by today's rules or by those of an earlier release."""
    return bool(re.fullmatch(pattern_of(stored), original))


def pattern_of(stored: str) -> str:
    """Return a regular expression for the original of a masked text, with a group for each secret."""
    return r"""((?<=")[^"\n]*|(?<=')[^'\n]*|\S+?)""".join(map(re.escape, stored.split(WITHHELD)))


def digest(secret: str, like: str = "") -> str:
    """Return a salted digest, by which a changed secret can be noticed. `like` is an earlier one, for its salt.

    It is in angle brackets because masking takes such a value for a placeholder, and leaves it as it is.
    """
    import hashlib
    import os

    salt = like[1:17] or os.urandom(8).hex()
    data = secret.encode("utf-8", "surrogateescape")
    return "<{} {}>".format(salt, hashlib.pbkdf2_hmac("sha256", data, salt.encode(), 20000, 8).hex())


def _mask(text: str) -> str:
    return _without(text, _spans(text))


_mask_short = lru_cache(4096)(_mask)


def _without(text: str, spans: Iterable[Span]) -> str:
    pieces: List[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], WITHHELD]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _spans(text: str) -> Iterator[Span]:
    for pattern in _BY_FORM if _looks_generated(text) else ():
        yield from (found.span(1) for found in re.finditer(pattern, text) if _looks_generated(found.group(1)))
    if not re.search(_HINTS, text.lower()):
        return
    for pattern in _BY_PLACE:
        yield from (found.span(1) for found in re.finditer(pattern, text) if not re.match(_REFERENCE, found.group(1)))
    for key in re.finditer(_PRIVATE_KEY, text):
        yield from (line.span() for line in re.compile(r"[\w+/=]{16,}|\S+=(?=\s)").finditer(text, *key.span(1)))
    done = 0
    for named in re.finditer(_NAME, text):
        span = _named_secret(text, named.group(1), named.group(2), named.end()) if named.start() >= done else None
        if span:
            done = span[1]
            yield span


def _named_secret(text: str, name: str, separator: str, start: int) -> Optional[Span]:
    """Find the secret that follows its name at `start`, if it is one."""
    is_option = name.startswith("-")
    if not _test_for(name) or (not is_option and separator.strip(" \\\"'") in ("", ",")):
        return None
    found = re.compile(_VALUE).match(text, start)
    if not found or not found.lastindex:
        return None
    is_quoted = found.lastindex < 3
    value = found.group(found.lastindex)
    after = text[found.end() : found.end() + 1]
    if not is_quoted:
        if value.startswith("-") and "=" not in separator:
            return None
        # Prose and code also put a plain word after such a name, as in "bad token: eof" and `login(token=token)`.
        is_prose = not is_option and separator not in ("=", ":-", ":=") and re.fullmatch(r"[A-Za-z_.]+\W*", value)
        is_last_word = after in ("", "\n") and _test_for(name) is _is_password
        if (is_prose and not is_last_word) or re.fullmatch(r"[a-z_.]+(?:\)+|,)", value):
            return None
        value = value.rstrip(",;&|)}\\")
    # Single quotes make a `$` part of the value, unless they stand within a string that the shell expands.
    if re.match(r"\$(?:\{\w+\}|[A-Z_]+|[a-z]+_\w+)$" if found.lastindex == 2 else _REFERENCE, value):
        return None
    first = found.start(found.lastindex)
    return (first, first + len(value)) if is_secret(name, value, whole=True) else None


_mask_key = lru_cache(4096, typed=True)(masked)


def _masked_item(name: object, value: object) -> Any:
    is_named = isinstance(name, str) and isinstance(value, str) and _test_for(name)
    return WITHHELD if is_named and is_secret(str(name), str(value), whole=True) else masked(value)


@lru_cache(4096)
def _test_for(name: str) -> Optional[Callable[[str], bool]]:
    """Return the test that a value has to pass to be a secret under this name. The vaguer the name, the harder."""
    if not re.search(_HINTS, name.lower()):
        return None
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()
    if not re.search(_SWITCH, words) and not re.search(_OF_A_TOKENIZER, words):
        if re.search(_OF_A_PASSWORD, words) or re.search(_OF_A_SERVICE, words):
            return _is_password
        if re.search(_OF_A_TOKEN, words):
            return _may_be_token
        if re.search(_MAY_BE_OF_A_PASSWORD, words):
            return _may_be_password
        if re.search(r"(?:^|_)key$", words):
            return _may_be_key
    return _looks_generated if re.search(_MAY_BE_OF_A_TOKEN, words) else None


def _is_password(value: str) -> bool:
    return True


def _may_be_token(value: str) -> bool:
    is_number = re.fullmatch(r"[\d_]{1,9}[kKMB]?|(?:\d*\.\d+|\d{1,9})(?:e[-+]?\d+|[mun]?s|%)?", value)
    return not is_number and not re.match(r"<\||\[", value)


def _may_be_password(value: str) -> bool:
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"[\d:!@#%^&*]", value) and " " not in value
    return (len(value) >= 6 and _may_be_token(value) and bool(is_mixed)) or _looks_generated(value)


def _may_be_key(value: str) -> bool:
    """Most keys are those of a dict, such as `val_acc` or `layer4`."""
    return bool(re.fullmatch(r"(?=.{6})[A-Za-z]+\d+[A-Za-z]{3}[A-Za-z\d]*", value)) or _looks_generated(value)


def _looks_generated(value: str) -> bool:
    """Whether a part of it is too long and too jumbled to be a word or a number that somebody chose."""
    if re.search(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", value):
        return True
    return any(not re.fullmatch(_WORDLIKE, part) for part in re.findall(r"[A-Za-z\d]{10,}", value))
