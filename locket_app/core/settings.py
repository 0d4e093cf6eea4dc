"""Loads the settings. A flag overrides the environment, which overrides `settings.toml`."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, ValidationError, field_validator

from locket_app.core.errors import InputError
from locket_app.core.files import require_format_version
from locket_app.core.hub import ModelRef
from locket_app.core.redaction import redact_keys
from locket_app.core.shipped import DEMO_BASE, DEMO_FALLBACK
from locket_app.core.space_runtime import is_space
from locket_app.core.text_files import read_toml

SETTINGS_FORMAT = 1
SETTINGS_FILE = "settings.toml"
MAX_ANSWER_TOKENS = 1024
MIN_CONTEXT_TOKENS = 1024  # what a prompt may have on any hardware, unless a setting says less
PASSWORD_VARIABLE = "LOCKET_OWNER_PASSWORD"
PASSWORD_LENGTHS = range(12, 1001)
DEVICE_VARIABLE = "LOCKET_DEVICE"

DeviceChoice = Literal["auto", "cuda", "mps", "cpu"]
DEVICE_CHOICES: tuple[DeviceChoice, ...] = get_args(DeviceChoice)

_DEFAULT_HOME = "~/.locket"
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^\s/?#@*]+")
_PRIVATE_NETWORKS = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,127.0.0.1"
# Each of these can be set as LOCKET_<NAME>. The base model and the fallback cannot: they depend on
# the home's adapters, so only the home's file names them.
_ENVIRONMENT_SETTINGS = (
    "host",
    "port",
    "quantization",
    "threshold",
    "max_tokens",
    "context_tokens",
    "trusted_proxies",
    "allowed_origins",
    "visitor_gates",
    "visitor_audits",
    "batch_size",
    "queue_size",
    "conversation_cache_mb",
    "log_retention_days",
    "server",
    "server_url",
)


class Settings(BaseModel):
    """The validated settings of one deployment."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    home: Path
    model: str = DEMO_BASE.name
    revision: str | None = DEMO_BASE.revision
    fallback: str = Field(default=DEMO_FALLBACK, pattern=r"^\w[\w.-]*$")
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)  # None: the first free one from 7860
    quantization: Literal["auto", "nf4"] = "auto"
    threshold: float = Field(default=0.9, gt=0.5, lt=1)  # the gate's minimum probability to unlock
    max_tokens: int = Field(default=200, ge=1, le=MAX_ANSWER_TOKENS)
    context_tokens: int | None = Field(default=None, ge=64)  # None: what the memory allows
    trusted_proxies: tuple[IPvAnyNetwork, ...] = ()  # their X-Forwarded-For header is trusted
    allowed_origins: tuple[str, ...] = ()  # the sites whose pages may call the API
    visitor_gates: bool = True  # whether a visitor may train a gate of their own
    visitor_audits: bool = True  # whether a visitor may audit the demo
    batch_size: int = Field(default=8, ge=1, le=256)  # requests that run at the same time
    queue_size: int = Field(default=24, ge=0, le=1000)  # requests that may wait for their turn
    conversation_cache_mb: int = Field(default=150, ge=0)  # the size of the prefix cache
    log_retention_days: int | None = Field(default=None, ge=1, le=36_500)  # None: for ever
    server: Literal["built-in", "llama-server", "vllm"] = "built-in"
    server_url: str = Field(default="http://127.0.0.1:8080", pattern=r"^https?://[^\s@?#]+$")

    @field_validator("trusted_proxies", "allowed_origins", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("allowed_origins")
    @classmethod
    def _normalize_origins(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(value.lower().rstrip("/") for value in values)
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError("write each like https://chat.example.com, with no path, or write *")
        return origins

    @field_validator("server_url")
    @classmethod
    def _check_host_and_port(cls, value: str) -> str:
        url = urlsplit(value)
        if not url.hostname or url.port == 0:  # reading `port` raises ValueError for a bad one
            raise ValueError("it needs a host, and a port from 1 to 65535")
        return value

    @property
    def max_requests(self) -> int:
        """How many requests may run or wait."""
        return self.batch_size + self.queue_size

    @property
    def min_context_tokens(self) -> int:
        """How long a prompt may be, however little memory is free."""
        return self.context_tokens or MIN_CONTEXT_TOKENS

    @property
    def base(self) -> ModelRef:
        return ModelRef(self.model, self.revision)


class _Override(NamedTuple):
    value: object
    source: str  # where the value came from, for error messages


def read_owner_password() -> str:
    """Return the owner's password from the environment, or an empty string if none is set."""
    password = os.environ.get(PASSWORD_VARIABLE, "").strip()
    if password and len(password) not in PASSWORD_LENGTHS:
        raise InputError(f"{PASSWORD_VARIABLE} must have 12 to 1,000 characters. Change it.")
    return password


def read_device_choice() -> DeviceChoice:
    """Return the device that the user asks for.

    It is not among a home's settings, because a home can be copied to another machine. It comes
    from the environment, which also carries it to the scrubber and to background jobs.
    """
    choice = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"
    if choice not in DEVICE_CHOICES:
        raise InputError(f"{DEVICE_VARIABLE} is not valid. Set it to auto, cuda, mps or cpu.")
    return choice


def load_settings(home: str | Path | None = None, **flags: object) -> Settings:
    """Load a home's settings. A flag whose value is None counts as not given."""
    folder = Path(home or os.environ.get("LOCKET_HOME") or _DEFAULT_HOME).expanduser()
    overrides = {
        **_read_space_defaults(),
        **_read_file(folder / SETTINGS_FILE),
        **_read_environment(),
        **_read_flags(flags),
    }
    values = {name: override.value for name, override in overrides.items()}
    values["home"] = folder
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain_invalid_setting(error, overrides)) from None


def _read_space_defaults() -> dict[str, _Override]:
    if not is_space():
        return {}
    return {
        "host": _Override("0.0.0.0", "SPACE_ID"),  # a Space's proxy cannot reach loopback
        "trusted_proxies": _Override(_PRIVATE_NETWORKS, "SPACE_ID"),
    }


def _read_file(path: Path) -> dict[str, _Override]:
    if not path.is_file():
        return {}
    stored = read_toml(path)
    if "format" not in stored:
        raise InputError(
            f"{path} has no format version. Put `format = {SETTINGS_FORMAT}` on its first line."
        )
    require_format_version(path, stored.pop("format"), SETTINGS_FORMAT)
    if "model" in stored:
        stored.setdefault("revision", None)  # the default revision belongs to the demo's model
    return {name: _Override(value, f"`{name}` in {path}") for name, value in stored.items()}


def _read_environment() -> dict[str, _Override]:
    overrides = {}
    for name in _ENVIRONMENT_SETTINGS:
        variable = f"LOCKET_{name.upper()}"
        if value := os.environ.get(variable):
            overrides[name] = _Override(value, variable)
    return overrides


def _read_flags(flags: dict[str, object]) -> dict[str, _Override]:
    return {
        name: _Override(value, f"--{name.replace('_', '-')}")
        for name, value in flags.items()
        if value is not None
    }


def _explain_invalid_setting(error: ValidationError, overrides: dict[str, _Override]) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        advice = "There is no such setting; remove it"
    else:
        advice = problem["msg"]
    # The message can quote a setting's name, where someone may have pasted a key.
    return redact_keys(f"{overrides[name].source} is not valid. {advice}.")
