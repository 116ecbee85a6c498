"""The entry point of the `tsna` process."""

import gc
import os
import sys

from tsna_tui.deferred_modules import DeferringFinder


def main() -> None:
    """Tune the interpreter for a fast start, and run the command."""
    # Imports create many long-lived objects and no garbage, so collecting during them only costs time.
    gc.disable()
    # No command needs pydantic to search every installed package for plugins, or numpy to start a thread for each core.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, DeferringFinder())
    try:
        # Imported here, so that Ctrl-C during the slow imports is caught too.
        from tsna_tui import cli

        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        # This imports the command's module first. Once the command runs, it handles Ctrl-C itself.
        cli.main()
    except KeyboardInterrupt:
        print("Interrupted before anything was done.", file=sys.stderr)
        sys.exit(130)
    finally:
        # The command has closed its files, so the interpreter's last collections would only traverse the modules.
        gc.freeze()


if __name__ == "__main__":
    main()
