"""The demo's public keys, and one that was never issued. Imports no torch."""

from locket_app.keys.keyfile import read_key_file
from locket_app.shipped import DEMO_KEYS

WRONG_DEMO_KEY = "lkt_Xq7Wr0nGk3Y9dB2mVt5LzA4fJ8cP"


def demo_keys() -> dict[str, str]:
    """The secret for each revealing adapter."""
    return {entry.adapter: entry.secret for entry in read_key_file(DEMO_KEYS)}
