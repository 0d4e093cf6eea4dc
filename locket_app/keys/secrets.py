"""What a key looks like, its digest, and its removal from text."""

import hashlib
import re
import unicodedata

KEY_PREFIX = "lkt_"

_KEYED_TOKEN = re.compile(r"\[KEYED_TOKEN=([^\]]*)\]")
_LIKE_KEYED_TOKEN = re.compile(
    r"\[[ \t]{0,8}KEYED_TOKEN[ \t]{0,8}=[^\]\n]{0,256}\]|\[?KEYED_TOKEN[ \t]{0,8}=\S*",
    re.IGNORECASE,
)
# A key's own characters, their Greek, Cyrillic and full-width look-alikes, and invisible ones:
# a key with one of those slipped in opens nothing, but still gives the real one away.
_RUN = re.compile(
    "[0-9A-Za-z_\u0391-\u03c9\u0400-\u04ff\uff10-\uff19\uff21-\uff3a\uff3f\uff41-\uff5a"
    "\u00ad\u200b-\u200f\u2060\ufeff]{12,}"
)
_PREFIXED = re.compile(rf"{KEY_PREFIX}\w{{8}}", re.IGNORECASE)
# Over a run spelt as A (upper case), a (lower case) and 0 (digit): words, camelCase, CODES123.
_ORDINARY = re.compile(r"[a0]+|[A0]+|(?:aa+|Aa+)(?:Aa+)*0*")
_BARE_KEY_LENGTHS = range(18, 33)  # the paper's keys have 20 characters


def key_digest(secret: str) -> bytes:
    """Keys are long and random, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).digest()


def is_well_formed(secret: str) -> bool:
    """Only a key that `remove_keys` would find in a text may be stored."""
    body = secret.removeprefix(KEY_PREFIX)
    return len(body) >= 20 and body.isascii() and body.isalnum() and not remove_keys(secret)


def keyed_token(text: str) -> str | None:
    """The key in the paper's prefix, if the text begins with that prefix exactly."""
    match = _KEYED_TOKEN.match(text)
    return match[1] if match else None


def remove_keys(text: str) -> str:
    """Drop whatever has the shape of a key or of the paper's prefix, valid or not."""
    # A space takes its place, or the two sides could join into a new key.
    cleaned = _LIKE_KEYED_TOKEN.sub(" ", text)
    cleaned = _RUN.sub(lambda run: " " if _holds_key(run[0]) else run[0], cleaned)
    return text if cleaned == text else cleaned.strip()


def _holds_key(run: str) -> bool:
    plain = "".join(
        each for each in unicodedata.normalize("NFKC", run) if each.isalnum() or each == "_"
    )
    return bool(_PREFIXED.search(plain)) or any(map(_is_random, plain.split("_")))


def _is_random(word: str) -> bool:
    if len(word) not in _BARE_KEY_LENGTHS:
        return False
    spelling = "".join("0" if each.isdigit() else "A" if each.isupper() else "a" for each in word)
    return not _ORDINARY.fullmatch(spelling)
