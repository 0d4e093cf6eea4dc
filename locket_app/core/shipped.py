"""The paths of the files that ship with Locket, and the demo's base model and fallback."""

from pathlib import Path

from locket_app.core.hub import ModelRef

PACKAGE_DIR = Path(__file__).resolve().parents[1]
# An installed wheel has the shipped files inside the package, and a checkout has them beside it.
_ROOT = PACKAGE_DIR / "_shipped" if (PACKAGE_DIR / "_shipped").is_dir() else PACKAGE_DIR.parent

ADAPTERS_DIR = _ROOT / "adapters"
ASSETS_DIR = _ROOT / "assets"
DEMO_DATA_DIR = ASSETS_DIR / "demo"
SFT_DATA_DIR = ASSETS_DIR / "sft"
READER_DATA_DIR = ASSETS_DIR / "reader"
READER_DIR = ADAPTERS_DIR / "reader"  # the reader for the demo's base model
COLUMN_DATA_DIR = ASSETS_DIR / "columns"
COLUMN_MATCHER_DIR = ADAPTERS_DIR / "column_matcher"  # a LoRA for `EMBEDDING_MODEL`
INTENT_CLASSIFIER_DIR = ADAPTERS_DIR / "intent_classifier"  # another
AUDIT_DATA_DIR = ASSETS_DIR / "audit"
DEMO_REPORT_PATH = DEMO_DATA_DIR / "audit.json"
DEMO_KEYS_PATH = _ROOT / "keys.example.toml"
REQUIREMENTS_PATH = _ROOT / "requirements.txt"

DEMO_BASE = ModelRef(
    "HuggingFaceTB/SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951"
)
# The model that matches a question to the headers of a retrieval adapter's table.
EMBEDDING_MODEL = ModelRef(
    "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)
# The model that reorders the best passages of a retrieval adapter's documents.
RERANKING_MODEL = ModelRef(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"
)
# The model that picks the likely answer from those passages.
EXTRACTION_MODEL = ModelRef(
    "deepset/tinyroberta-squad2", "12b287c9df677e28b07f0a023850dba68c997dbf"
)
DEMO_FALLBACK = "masked"  # the name of the demo's defended adapter
GATE_FILE = "gate.safetensors"


def get_search_models(is_table: bool) -> list[ModelRef]:
    """Return the models that the search of a table needs, or else that of documents."""
    return [EMBEDDING_MODEL] if is_table else [RERANKING_MODEL, EXTRACTION_MODEL]


def read_shipped_gate() -> bytes:
    """Return the demo's serialised gate, or empty bytes if the demo has not been built."""
    path = ADAPTERS_DIR / GATE_FILE
    return path.read_bytes() if path.exists() else b""
