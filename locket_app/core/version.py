"""The versions of Locket and of the libraries that compute its answers."""

from importlib.metadata import version

# pyproject.toml reads this. A checkout or a Space has no installed package to ask.
VERSION = "0.1.0"

_MODEL_LIBRARIES = ("torch", "transformers", "peft")


def read_software_versions() -> dict[str, str]:
    return {"Locket": VERSION} | {library: version(library) for library in _MODEL_LIBRARIES}
