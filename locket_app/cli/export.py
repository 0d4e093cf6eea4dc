"""`locket export server`."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from locket_app.cli.common import (
    add_command,
    add_group,
    home_from,
    progress_printer,
    say,
    settings_from,
)


def register(commands: Any) -> None:
    verbs = add_group(commands, "export", "Write the deployment in a form for another program.")
    server = add_command(
        verbs, "server", "Write the base and adapters for an inference server, and its start line."
    )
    server.add_argument("folder", type=Path, metavar="DIR", help="empty, or an earlier export")
    server.add_argument("--for", dest="kind", required=True, choices=["llama-server", "vllm"])
    server.set_defaults(run=_server)


def _server(options: argparse.Namespace) -> int:
    home, settings = home_from(options), settings_from(options)
    from locket_app.servers.client import TOKEN_VARIABLE
    from locket_app.servers.export import TOKEN_FILE, export_for

    export = export_for(options.kind, home, settings, options.folder, progress_printer())
    say("Start the server with:")
    print(export.start_line, flush=True)
    token = shlex.quote(str(export.folder / TOKEN_FILE))
    say(
        "Then start Locket with:\n"
        f'LOCKET_SERVER={options.kind} {TOKEN_VARIABLE}="$(cat {token})" locket serve '
        f"--home {shlex.quote(str(home.root))}"
    )
    return 0
