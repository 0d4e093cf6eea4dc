"""Starts the Locket page: `python app.py [--host H] [--port N] [--home DIR]`."""

import sys

from locket_app.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["serve", *sys.argv[1:]]))
