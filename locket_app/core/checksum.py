"""A fast checksum, which detects accidental damage to a cache. It does not detect tampering."""

from collections.abc import Iterable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_CHUNK_BYTES = 2**26  # OpenSSL takes less than 2 GB in one call


def compute_checksum(buffers: Iterable[bytes | memoryview]) -> str:
    """Return the GMAC of the buffers' bytes under a key of zeros, in hexadecimal.

    CPUs have instructions for GMAC, which make it several times as fast as CRC-32 or SHA-256.
    """
    gmac = Cipher(algorithms.AES(bytes(16)), modes.GCM(bytes(12))).encryptor()
    for buffer in buffers:
        view = memoryview(buffer)
        for start in range(0, len(view), _CHUNK_BYTES):
            gmac.authenticate_additional_data(view[start : start + _CHUNK_BYTES])
    gmac.finalize()
    return gmac.tag.hex()
