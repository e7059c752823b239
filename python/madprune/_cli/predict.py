"""madprune predict: one line of output for each row of the table, a batch at a time."""

import sys
from argparse import Namespace
from contextlib import ExitStack
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from .._base.checks import Array
from .._base.files import atomic_write
from .._base.progress import counting, shows_progress
from .._voting.labels import encode
from .matching import Feed
from .model_files import answering, check_output, load_model
from .needs import names_of, needs_pandas
from .table import PARQUET, open_table
from .text import COMPRESSED, WORKBOOKS
from .writing import Writer

STYLES = {".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def run(arguments: Namespace) -> None:
    if output := arguments.output:
        check_output(output, [arguments.model, arguments.data])
        if output.suffix.lower() in {*COMPRESSED, *PARQUET, *WORKBOOKS}:
            raise ValueError(f"predict writes plain CSV or JSON, not {output.suffix}")
    model = answering(load_model(arguments.model, arguments.trust))
    needed = "predict_proba" if arguments.probabilities else "predict"
    if not hasattr(model, needed) or (arguments.probabilities and not hasattr(model, "classes_")):
        raise ValueError(f"{arguments.model} holds a {type(model).__name__} that has no {needed}")
    with ExitStack() as stack:
        stream = stack.enter_context(atomic_write(output)) if output else sys.stdout.buffer
        if not needs_pandas(model):
            sys.meta_path.insert(0, finder := cast(Any, _NoPandas()))
            stack.callback(sys.meta_path.remove, finder)
        # A status line would get among the rows.
        (predict if stream.isatty() else shows_progress(predict))(model, arguments, stream)


def predict(model: Any, arguments: Namespace, stream: BinaryIO) -> None:
    table = open_table(arguments, arguments.data, names_of(model), False)
    feed = Feed(model, table, arguments.target and table.find(arguments.target, "--target"))
    kept = [table.find(name, "--keep") for name in arguments.keep]
    ending = arguments.output.suffix.lower() if arguments.output else ""
    writer = Writer(
        stream, arguments.style or STYLES.get(ending, "jsonl" if table.is_json else "csv")
    )
    for rows in counting(table.batches(feed.numbers.difference(kept)), "row", size=len):
        X = feed(rows)
        with feed.blaming(rows):
            answers = {"prediction": np.asarray(model.predict(X))}
            if arguments.probabilities:
                names = [f"p({label})" for label in model.classes_]
                answers |= zip(names, model.predict_proba(X).T, strict=True)
        if answers["prediction"].size != len(rows):
            raise ValueError(f"{arguments.model} predicts several outputs, which is not supported")
        columns = {
            f"{name} (input)" if name in answers else name: rows.as_written(name) for name in kept
        }
        writer.write(columns | {n: _arrow(a.ravel()) for n, a in answers.items()}, rows.positions)
    writer.finish()


def _arrow(answers: Array) -> pa.Array:
    """Labels as a dictionary, so that each is escaped once."""
    if answers.dtype.kind == "f":
        return pa.array(answers)
    labels, codes = encode(answers, "the predictions")
    return pa.DictionaryArray.from_arrays(codes, labels.tolist())


class _NoPandas:
    """Arrow imports pandas if it can, which takes longer than all the rest of a small job."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
