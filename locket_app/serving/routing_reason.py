"""Why a request got its adapter, as the access log records it."""

from enum import StrEnum


class RoutingReason(StrEnum):
    """The values are stored in the access log, so they must not change."""

    # The only reason for which a key's adapter runs.
    KEY_AND_GATE_AGREED = "key and gate agreed"

    # The request has no live key. A caller must not be able to tell these apart.
    NO_KEY = "no key"
    WRONG_KEY = "wrong key"
    EXPIRED_KEY = "expired key"
    REVOKED_KEY = "revoked key"
    REPLACED_KEY = "replaced key"  # by a rotation

    # The key is live, but the fallback answers.
    GATE_FAILED = "gate failed"
    GATE_DISAGREED = "gate disagreed"
    ADAPTER_UNAVAILABLE = "adapter unavailable"
    SEALING_SECRET_MISSING = "wrong or missing secret"
    REMOVAL_UNDER_WAY = "a person is being removed"
    PUBLIC_KEY_FOR_PRIVATE_ADAPTER = "public key, private adapter"

    # The caller has sent too many wrong keys, so nothing answers.
    THROTTLED = "slowed down"
    # Too many requests wait to be routed, so this one is not.
    BUSY = "refused as busy"
