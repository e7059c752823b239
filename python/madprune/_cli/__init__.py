"""The `madprune` command. Results go to standard output, and all else to standard error."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from .arguments import build_parser
from .messages import note

DEPENDENCIES = ["joblib", "narwhals", "pandas", "pyarrow", "scipy", "sklearn", "tqdm"]
PACKAGES = {"sklearn": "scikit-learn", "python_calamine": "python-calamine"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    note.cache_clear()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            # Imported now, so that --help and mistakes in flags wait for no library.
            command = import_module(f".{arguments.command}", __name__)
            if argv is None:  # Looking for garbage among the libraries is a tenth of a small job.
                gc.freeze()
            command.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:  # A user's model can raise anything.
        if arguments.debug:
            raise
        note(f"error: {_describe(error)}")
        return 2
    return 0


def _describe(error: Exception) -> str:
    # A pickle's missing library is the cause of our own error.
    for each in (error, error.__cause__):
        if isinstance(each, ModuleNotFoundError) and each.name and "madprune" not in each.name:
            module = each.name.partition(".")[0]
            others = [m for m in DEPENDENCIES * (module in DEPENDENCIES) if not find_spec(m)]
            packages = " ".join(PACKAGES.get(name, name) for name in others or [module])
            return f"this needs {module}: pip install {packages}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
