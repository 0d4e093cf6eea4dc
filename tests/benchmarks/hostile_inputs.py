"""Measures the CPU time and memory that hostile files and texts cost.

Run it as `python -m tests.benchmarks.hostile_inputs keys|data|scrub [CASE...]`. It needs `fork`:
each case runs in a child process, which is stopped after `--seconds` of CPU time.
"""

import argparse
import os
import random
import resource
import string
import time

import psutil

from locket_app.core.errors import InputError
from locket_app.data.readers.read import SourceFile, read_dataset, read_texts
from locket_app.data.scrub.operators import Replacer
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.store.keys.key_file import parse_key_file
from tests.benchmarks.hostile_files import (
    MAIL,
    MARKS,
    nested_mail,
    number_format,
    text_cell,
    understated_workbook,
    workbook,
)
from tests.benchmarks.peak_memory import peak_bytes

MAX_CHILD_BYTES = 3 * 10**9  # beyond what the parent has
ROW = f"<row>{text_cell('a')}</row>"
SHARED_ROW = '<row><c t="s"><v>0</v></c></row>'


def random_text(alphabet, length):
    return "".join(random.Random(0).choices(alphabet, k=length))


WORKBOOKS = {
    "empty-cells.xlsx": lambda: workbook("<row>" + "<c/>" * 4_900_000 + "</row>"),
    "empty-rows.xlsx": lambda: workbook(("<row>" + "<c/>" * 1000 + "</row>") * 490),
    "far-cells.xlsx": lambda: workbook('<row><c r="XFD1"/></row>' * 100_000),
    "far-values.xlsx": lambda: workbook('<row><c r="AX1"><v>1</v></c></row>' * 19_000),
    "far-spaces.xlsx": lambda: workbook(ROW + f"<row>{text_cell(' ', 'WB1')}</row>" * 1_000_000),
    "far-row.xlsx": lambda: workbook(f'<row r="1048576">{text_cell("a")}</row>', sheet_copies=99),
    "shared-strings.xlsx": lambda: workbook(ROW, strings="<si/>" * 3_900_000),
    "shared-text.xlsx": lambda: workbook(
        SHARED_ROW * 15_000, strings=f"<si><t>{'a ' * 10**6}</t></si>"
    ),
    "merged-ranges.xlsx": lambda: workbook(
        ROW, "<mergeCells>" + '<mergeCell ref="A1:B2"/>' * 800_000 + "</mergeCells>"
    ),
    "styles.xlsx": lambda: workbook(ROW, styles="<cellXfs>" + "<xf/>" * 3_900_000 + "</cellXfs>"),
    "number-format.xlsx": lambda: workbook(ROW, styles=number_format("[" * 50_000, 100)),
    "deep.xlsx": lambda: workbook(ROW + "<a>" * 2_800_000 + "</a>" * 2_800_000),
    "zip-bomb.xlsx": lambda: understated_workbook(900_000_000),
}
KEY_FILES = WORKBOOKS | {
    "wide.csv": lambda: "secret" + "," * 999_000,
    "wide-rows.csv": lambda: ("a" + "," * 9_999 + "\n") * 99,
    "blank.csv": lambda: "\n" * 999_000,
    "marks.csv": lambda: f"name,secret\na{MARKS * 240_000},b",
    "deep.json": lambda: "[" * 999_000,
    "entries.json": lambda: "[" + "{}," * 333_000 + "{}]",
    "dotted.toml": lambda: "a." * 499_000 + "a=1",
    "tables.toml": lambda: "".join(f"[{n}.a.a.a.a.a.a.a]\n" for n in range(45_000)),
}
DATA_FILES = WORKBOOKS | {
    "wide.csv": lambda: "name" + "," * 100_000_000,
    "blank.csv": lambda: "name,city\n" + "\n" * 100_000_000,
    "marks.csv": lambda: f"name,note\nAnn Lee,a{MARKS * 500_000}",
    "marks.txt": lambda: f"a{MARKS * 500_000}",
    "lines.txt": lambda: "a.\n" * 30_000_000,
    "deep.json": lambda: "[" * 10_000_000,
    "lists.json": lambda: "[" + "[]," * 33_000_000 + "[]]",
    "long-key.json": lambda: (
        f'{{"{"a" * 10**6}":{{' + ",".join(f'"{n}x":[[1]]' for n in range(100_000)) + "}}"
    ),
    "parameters.eml": lambda: MAIL + 'Content-Type: text/plain; a="' + ";" * 10**6 + "\n\nHi",
    "nested.eml": lambda: nested_mail(300, 10**6),
    "parts.eml": lambda: nested_mail(1, 0) + "--b0\n\na\n" * 2_000_000,
    "tags.html": lambda: "<html>" + "<a b='" * 10**6,
}
TEXTS = {
    "word": lambda: "a" * 10**6,
    "random-word": lambda: random_text(string.ascii_letters, 10**6),
    "digits": lambda: random_text(string.digits, 200_000),
    "spaced-digits": lambda: random_text(string.digits + "  ", 200_000),
    "repeated-digit": lambda: "1 " * 100_000,
    "dotted-digit": lambda: "1." * 100_000,
    "repeated-name": lambda: "Anna Berg " * 20_000,
    "punctuation": lambda: "a " + random_text(string.punctuation, 200_000),
    "marks": lambda: "a" + MARKS * 100_000,
}


def scrub(name, content):
    for text in read_texts([SourceFile(f"{name}.txt", content)])[0]:
        Replacer("mask").replace_spans(text, Scrubber().find(text))


KINDS = {
    "keys": (KEY_FILES, lambda name, content: parse_key_file(content, name)),
    "data": (DATA_FILES, lambda name, content: read_dataset([SourceFile(name, content)])),
    "scrub": (TEXTS, scrub),
}


def measure(read, name, content, seconds):
    """Print a row of the table. This runs in the child process."""
    memory = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_AS, (memory.vms + MAX_CHILD_BYTES,) * 2)
    started = time.process_time()
    try:
        read(name, content)
        outcome = "read"
    except (InputError, MemoryError) as error:
        outcome = str(error).removeprefix(f"{name}: ")[:60] or "out of memory"
    megabytes = (peak_bytes() - memory.rss) / 1e6
    print(f"{time.process_time() - started:.2f} | {megabytes:.0f} | {outcome!r} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    cases, read = KINDS[options.kind]
    read_texts([SourceFile("warm-up.txt", "Café".encode())])
    if options.kind == "scrub":
        import torch

        torch.set_num_threads(1)  # a pool of threads would not survive the fork
        scrub("warm-up", b"We met priya raman; " + b"a" * 2000)  # loads both NER models

    print("| Case | kB | CPU seconds | Extra memory, MB | Outcome |\n|---|---|---|---|---|")
    for name in options.cases or cases:
        content = cases[name]()
        content = content.encode() if isinstance(content, str) else content
        print(f"| {name} | {len(content) / 1000:,.0f} | ", end="", flush=True)
        if os.fork() == 0:
            measure(read, name, content, options.seconds)
            os._exit(0)
        if os.wait()[1] != 0:
            print(f"over {options.seconds} | | stopped |", flush=True)


if __name__ == "__main__":
    main()
