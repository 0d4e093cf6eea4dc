"""What a key looks like, how one is made, its digest, and its removal from text."""

import hashlib
import re
import secrets
import string
import unicodedata
import zlib

KEY_PREFIX = "lkt_"
SHORTEST_KEY, LONGEST_KEY = 20, 72
KEY_CHARACTERS = re.compile(r"[0-9A-Za-z_-]+")

_ALPHABET = string.digits + string.ascii_uppercase + string.ascii_lowercase
_RANDOM_LENGTH = 22  # 131 bits
_CHECKSUM_LENGTH = 6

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


def new_secret() -> str:
    body = "".join(secrets.choice(_ALPHABET) for _ in range(_RANDOM_LENGTH))
    return KEY_PREFIX + body + _checksum(body)


def has_valid_checksum(secret: str) -> bool:
    body = secret[len(KEY_PREFIX) : len(KEY_PREFIX) + _RANDOM_LENGTH]
    return body.isascii() and secret == KEY_PREFIX + body + _checksum(body)


def _checksum(body: str) -> str:
    crc, base = zlib.crc32(body.encode()), len(_ALPHABET)
    return "".join(_ALPHABET[crc // base**at % base] for at in reversed(range(_CHECKSUM_LENGTH)))


def is_unfinished(text: str) -> bool:
    """Too short to be a key, as one is while it is being typed."""
    issued_length = len(KEY_PREFIX) + _RANDOM_LENGTH + _CHECKSUM_LENGTH
    return len(text) < (issued_length if text.startswith(KEY_PREFIX) else SHORTEST_KEY)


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
