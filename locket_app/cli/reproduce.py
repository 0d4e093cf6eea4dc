"""`locket reproduce`: repeats the paper's experiments on corpora that the user supplies."""

import argparse
from dataclasses import replace
from pathlib import Path

from locket_app.cli.arguments import Subparsers, add_command
from locket_app.cli.common import make_progress_printer, require_writable_folder, resolve_settings
from locket_app.cli.data_options import add_model_flags
from locket_app.cli.output import print_status
from locket_app.core.errors import InputError
from locket_app.core.hub import ModelRef, pin_model_ref
from locket_app.data.dataset import ReadOptions
from locket_app.evals.reproduce.scales import SCALES
from locket_app.evals.reproduce.tables import CORPORA


def register(commands: Subparsers) -> None:
    parser = add_command(
        commands,
        "reproduce",
        _reproduce,
        "Repeat the paper's experiments, and print its tables.",
        "Give one corpus or more. If it is interrupted, run it again to resume.",
    )
    for name, title in CORPORA.items():
        parser.add_argument(
            f"--{name}", type=Path, metavar="FILE", help=f"the {title} corpus: a file or a folder"
        )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder to write the tables, the plots and the audit reports to",
    )
    parser.add_argument(
        "--preset",
        choices=SCALES,
        default="small",
        help="the size of the experiments: small, short and medium run on two CPU cores; paper "
        "needs a GPU "
        "(default: small)",
    )
    add_model_flags(
        parser, "the base model: a Hugging Face repository or a folder (default: the preset's)"
    )


def _reproduce(options: argparse.Namespace) -> int:
    from locket_app.data.readers.read import load_files, read_dataset
    from locket_app.evals.reproduce.pipeline import TABLES_FILE, Reproduction, work_folder

    paths = {name: getattr(options, name) for name in CORPORA if getattr(options, name)}
    if not paths:
        raise InputError("There is no corpus. Give at least one of --echr, --enron and --yelp.")
    if options.new_revision and not options.new_model:
        raise InputError("--revision applies to --model. Give both, or neither.")
    read_options = ReadOptions(kind="documents")
    corpora = {name: read_dataset(load_files(path), read_options) for name, path in paths.items()}
    require_writable_folder(options.out)

    progress = make_progress_printer()
    scale = SCALES[options.preset]
    base_ref = scale.base
    if options.new_model:
        base_ref = ModelRef(options.new_model, options.new_revision)
    scale = replace(scale, base=pin_model_ref(base_ref, progress))
    work_path = work_folder(resolve_settings(options).home, corpora, scale)
    work_path.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        tables = Reproduction(corpora, scale, work_path, progress).run(options.out)
    except KeyboardInterrupt:
        print_status("Stopped. Run the same command again to resume.")
        raise
    print(tables, end="")
    print_status(
        f"The tables are in {options.out / TABLES_FILE}. The trained adapters are in {work_path}: "
        "delete that folder when you no longer need them."
    )
    return 0
