"""The leaves that rows reach, without packing, which takes longer than running thousands of rows.

Whatever is unusual is left to the packed form, which either runs it or says what is wrong.
"""

from typing import Any

import numpy as np

from madcore._forest.kernel import HAS_NAN
from madcore._members.routing import Router

from .._base.blocks import row_blocks
from .._base.checks import Array, contiguous
from .._base.threads import thread_count
from .._model.ensemble import Ensemble
from .._model.preparation import Preparation
from .._model.tree import Tree
from .._serving.packing import leaf_nodes
from .._serving.runtime.cells import is_readable
from .._voting.labels import code_dtype
from .._voting.outputs import Labels, Leaves, Outputs

BLOCK_CELLS = 1 << 17
MIN_BLOCK_ROWS = 256
# Every cell gets keys here, but the packed form converts only the columns in use.
MAX_COLUMNS = 2048
# The table of values starts with a row for each class.
MAX_CLASSES = 1024
NODE_NS, WALK_NS = 5, 10


def can_route(ensemble: Ensemble, table: Any) -> bool:
    return (
        is_readable(table)
        and table.shape[1] <= MAX_COLUMNS
        and ensemble.signature.n_answers <= MAX_CLASSES
        and ensemble.rule != "sum"
        and ensemble.preparation == Preparation()
        and all(member.tree and member.tree.kinds is None for member in ensemble.members)
    )


def reached_nodes(ensemble: Ensemble, table: Any) -> Array:
    """(trees, rows): the number, within its tree, of the leaf that each row reaches."""
    trees = [ensemble.tree_of(member) for member in ensemble.members]
    if can_route(ensemble, table):
        router = _router(trees, table.shape[1], 0)
        reached = np.empty((len(trees), len(table)), np.uint32)
        if router.is_sound and _route(router, table, reached, allows_nan=True):
            return np.concatenate(router.others).view(np.int32).take(reached)
    return leaf_nodes(trees, table, ensemble.preparation)


class Routed:
    """An ensemble's trees, ready to give their outputs on tables that it `can_route`."""

    def __init__(self, ensemble: Ensemble) -> None:
        trees = [ensemble.tree_of(member) for member in ensemble.members]
        self.signature, width = ensemble.signature, ensemble.signature.n_answers
        self.router = _router(trees, self.signature.n_features, width)
        pairs = zip(trees, self.router.others or (), strict=False)
        others = (tree.values.take(own, axis=0) for tree, own in pairs if len(own))
        self.values = np.concatenate([np.eye(width), *others])
        self.is_sound = self.router.is_sound and bool(np.isfinite(self.values).all())

    def outputs(self, table: Array) -> Outputs | None:
        if not self.is_sound:
            return None
        n_values, width = self.values.shape
        index = np.empty((len(self.router.others), len(table)), code_dtype(n_values))
        if not _route(self.router, table, index, self.signature.allows_nan):
            return None
        are_votes = self.signature.classes is not None and n_values == width
        return Labels(index, width) if are_votes else Leaves(index, self.values)


def _router(trees: list[Tree], n_features: int, width: int) -> Router:
    n_nodes = sum(len(tree.left) for tree in trees)
    return Router(trees, n_features, width, thread_count(n_nodes * NODE_NS))


def _route(router: Router, table: Array, reached: Array, allows_nan: bool) -> bool:
    """False if the table holds what it may not."""
    for rows in row_blocks(len(table), table.shape[1], BLOCK_CELLS, MIN_BLOCK_ROWS):
        part = reached[:, rows]
        found = router.run(contiguous(table[rows]), part, thread_count(part.size * WALK_NS))
        if found and not (found == HAS_NAN and allows_nan):
            return False
    return True
