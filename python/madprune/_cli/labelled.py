"""A whole table as the X and y of a fitted model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import Array
from .categories import Categories, could_be_labels
from .matching import Feed
from .messages import listing, note
from .needs import attribute, known_classes, names_of
from .rows import Rows
from .spelling import folded
from .table import Table, open_table
from .training import labelled_rows, target_name, why_no_feature


def read_labelled(
    model: Any, path: Path, arguments: Namespace, needs_labels: bool = True, *others: Any
) -> tuple[Feed, Rows, Any, Array | None]:
    """The rows that have a label, their X and their y. If no column can be labels, all rows."""
    table = open_table(arguments, path, names_of(model))
    rows, y, target = table.first, None, _target(model, table, arguments, needs_labels)
    feed = Feed(model, table, target, *others)
    if target is None:
        note("no column is left for labels, so the model's own answers stand in for them")
    elif (classes := known_classes(model)) is None:
        y = rows.numbers(target)
    else:
        codes, labels, unknown = Categories(classes).read(rows, target)
        y = labels[codes]
        for row in unknown[:1]:
            cause = f"which the model does not know; its classes are {listing(classes)}"
            rows.refuse(target, row, f"{cause}; is --target right?")
    if target and y is not None:
        labelled = labelled_rows(y, table, target)
        rows, y = rows.take(labelled), y[labelled].astype(getattr(classes, "dtype", np.float64))
    return feed, rows, feed(rows, as_frame=True), y


def _target(model: Any, table: Table, arguments: Namespace, needs_labels: bool) -> str | None:
    """Unless it is named, the only column that can be: fitting to another would go unnoticed."""
    if arguments.target:
        return target_name(table, arguments.target)
    groups = table.found(filter(None, [getattr(arguments, "by", None)]), "--by")
    last = next((name for name in table.offered[::-1] if name not in groups), table.offered[-1])
    rows, classifies = table.first, known_classes(model) is not None
    if inputs := set(map(folded, names_of(model) if table.has_header else ())):
        spare = [name for name in table.offered if folded(name) not in inputs]
    else:
        spare = [last] * (len(table.offered) != attribute(model, "n_features_in_"))
    reasons = {name: why_no_feature(rows, name) for name in spare if name not in groups}
    if not needs_labels and all(reasons.values()) and (classifies or len(reasons) < 2):
        return None
    if not spare:
        raise ValueError(f"{table.path} has only the model's inputs, and no column of labels")
    able = [n for n, reason in reasons.items() if not reason and could_be_labels(model, rows, n)]
    if len(able) > 1:
        raise ValueError(f"the target in {table.path} could be {listing(able)}; pass --target")
    target = able[0] if able and classifies else target_name(table, last)
    if reasons.get(target) and not classifies:
        raise ValueError(
            f"the last column of {table.path}, {target!r}, is no target: {reasons[target]}; "
            "name the target with --target, or leave this column out with --drop"
        )
    note(f"took the column {target!r} for the target")
    return target
