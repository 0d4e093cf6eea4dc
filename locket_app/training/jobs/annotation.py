"""Finds a dataset's private values, and saves their offsets so that a killed job can resume."""

import hashlib
import json
import time
from pathlib import Path

from locket_app.core.progress import ProgressCallback
from locket_app.data.dataset import Dataset
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span
from locket_app.data.sft.annotated_dataset import iter_unit_spans, list_unit_texts
from locket_app.store.private_files import job_spans_file
from locket_app.store.sealing.cipher import Seal
from locket_app.store.sealing.sealed_file import PrivateFile

# The spans in each part of one unit: a record's cells, a document, or a conversation's messages.
_UnitSpans = list[list[Span]]

_SAVE_INTERVAL_SECONDS = 10  # a sealed file cannot be appended to, so each save writes all of it


def find_spans(
    dataset: Dataset,
    scrubber: Scrubber,
    spans_path: Path,
    progress: ProgressCallback,
    seal: Seal,
) -> list[_UnitSpans]:
    """Return the spans of the private values in each unit of the dataset.

    They are saved under `spans_path`, with a digest of the texts and then one JSON line for each
    unit. Units that the file already covers are not searched again.
    """
    file = job_spans_file(spans_path)
    digest_line = _encode_digest(dataset)
    all_spans = _read_saved_spans(file, digest_line)
    lines = [digest_line, *map(_encode_line, all_spans)]
    saved_at = time.monotonic()
    try:
        for unit_spans in iter_unit_spans(dataset, scrubber, start=len(all_spans)):
            progress("Finding the private values", len(all_spans) / dataset.count)
            all_spans.append(unit_spans)
            lines.append(_encode_line(unit_spans))
            if time.monotonic() >= saved_at + _SAVE_INTERVAL_SECONDS:
                file.write(b"".join(lines), seal)
                saved_at = time.monotonic()
    finally:
        file.write(b"".join(lines), seal)
    return all_spans


def _encode_digest(dataset: Dataset) -> bytes:
    digest = hashlib.sha256(json.dumps(list_unit_texts(dataset)).encode()).hexdigest()
    return f"sha256:{digest}\n".encode()


def _read_saved_spans(file: PrivateFile, digest_line: bytes) -> list[_UnitSpans]:
    """Return the saved spans, unless they may be offsets into other texts.

    Another release may have read the files differently. Its offsets would leave values unmasked.
    """
    try:
        first_line, *lines = file.read().splitlines(keepends=True)
        return list(map(_decode_line, lines)) if first_line == digest_line else []
    except (FileNotFoundError, ValueError, TypeError):
        return []  # a damaged file costs only the time to search again


def _encode_line(unit_spans: _UnitSpans) -> bytes:
    parts = [[(span.start, span.end, span.type) for span in part] for part in unit_spans]
    return json.dumps(parts).encode() + b"\n"


def _decode_line(line: bytes) -> _UnitSpans:
    return [[Span(*fields) for fields in part] for part in json.loads(line)]
