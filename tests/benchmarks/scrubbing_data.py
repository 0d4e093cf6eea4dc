"""Reads the labelled public sets. Every second document is held back from work on the rules."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    text: str
    spans: list[tuple[int, int, str]]
    held_back: bool


def read_lines(file):
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_spans(file, label):
    return [
        Item(row["text"], [(s["start"], s["end"], s[label]) for s in row["spans"]], index % 2 == 1)
        for index, row in enumerate(read_lines(file))
    ]


def read_iob2(file):
    """Each document as a list of its sentences."""
    documents = []
    for block in file.read_text(encoding="utf-8").strip().split("\n\n"):
        lines = block.split("\n")
        if lines[0].startswith("# newdoc"):
            documents.append([])
        text = next(line for line in lines if line.startswith("# text = ")).split(" = ", 1)[1]
        spans, end = [], 0
        for line in lines:
            if line.startswith("#"):
                continue
            _, word, tag = line.split("\t")[:3]
            start = text.index(word, end)
            end = start + len(word)
            if tag != "O":
                spans.append((spans.pop()[0] if tag[0] == "I" else start, end, tag[2:]))
        documents[-1].append(Item(text, spans, len(documents) % 2 == 0))
    return documents


def joined(sentences):
    spans, offset = [], 0
    for sentence in sentences:
        spans += [(offset + start, offset + end, label) for start, end, label in sentence.spans]
        offset += len(sentence.text) + 1
    return Item(" ".join(each.text for each in sentences), spans, sentences[0].held_back)


def read_sets(folder):
    ewt = read_iob2(folder / "ner" / "ewt_dev.iob2")
    return {
        "echr": read_spans(folder / "echr" / "cases.jsonl", "identifier"),
        "ewt by document": [joined(document) for document in ewt],
        "ewt by sentence": [sentence for document in ewt for sentence in document],
        "synthetic": read_spans(folder / "ner" / "synthetic.jsonl", "type"),
    }
