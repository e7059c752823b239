"""What pruning or compression saved, and what it cost."""

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from threading import Event
from typing import Any

from .._base.checks import public
from .tables import Grid, as_html, as_text, figure_cells

NO_ESTIMATE = "no honest estimate: pass validation=(X, y), rows that the model has never seen"
AGREEMENT = "the share of rows given the same label; for regression, R² against its values"
# What `joblib.dump(compress=True)` uses.
JOBLIB_LEVEL = 3


@dataclass(frozen=True)
class Size:
    members: int
    # Splits plus leaves. None unless every member is a tree.
    nodes: int | None
    # Like with like: pickles for `prune`, and model files for `compress`, whose source is packed
    # exactly. None if there can be no such thing.
    bytes: int | None
    # For `prune` with `costs`: their sum.
    cost: float | None = None


@dataclass(frozen=True)
class Estimate:
    """The score given up against the full ensemble, on rows that did not shape either."""

    scoring: str
    full_score: float
    loss: float
    standard_error: float
    n_rows: int
    source: str


@public
@dataclass(frozen=True, repr=False)
class Report:
    """Sizes before and after, and the estimated loss where an honest one exists."""

    method: str
    before: Size
    after: Size
    estimate: Estimate | None = None
    # The share of validation rows given the source's label; R² against its values for regression.
    agreement: float | None = None
    # The main figures of `audit` on those rows.
    figures: tuple[dict[str, Any], ...] = ()
    # For `compress`: the source's pickle, compressed as a model file is.
    pickle_bytes: int | None = None
    # For `compress`: bounds on the bytes that its C header's `model_predict` takes on a Cortex-M0.
    flash: int | None = None
    stack: int | None = None
    # For `compress` with `max_features`: the columns that it reads, by name or else by place.
    features: tuple[str | int, ...] | None = None
    # Said when a method or a limit that was asked for may have left a model unlike its source.
    caution: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    __getstate__ = to_dict

    def __setstate__(self, state: dict[str, Any]) -> None:
        sizes = {side: Size(**state[side]) for side in ("before", "after")}
        estimate = state["estimate"] and Estimate(**state["estimate"])
        vars(self).update(state, **sizes, estimate=estimate)

    def _blocks(self) -> Iterator[str | Grid]:
        before, after = asdict(self.before), asdict(self.after)
        sizes = [(name, before[name], after[name]) for name in before]
        sizes.append(("bytes, against the compressed pickle", self.pickle_bytes, self.after.bytes))
        yield [("", "before", "after", "ratio")] + [
            (name, _number(old), _number(new), f"{old / new:.1f}x")
            for name, old, new in sizes
            if old and new
        ]
        yield f"method: {self.method}"
        if self.features is not None:
            yield f"reads: {', '.join(map(str, self.features))}"
        if self.flash is not None:
            yield f"as C, on a Cortex-M0: {self.flash:,} bytes of flash, {self.stack:,} of stack"
        if self.caution:
            yield f"caution: {self.caution}"
        if (estimate := self.estimate) is None:
            yield f"loss: {NO_ESTIMATE}"
        else:
            yield f"{estimate.scoring} of the full model: {estimate.full_score:.4g}"
            error = estimate.standard_error
            yield f"estimated loss: {estimate.loss:.2g}, standard error {error:.2g}"
            yield f"from {estimate.n_rows:,} {estimate.source}"
        if self.figures:
            yield figure_cells(self.figures)
        if self.agreement is not None:
            yield f"agreement with the full model: {self.agreement:.4g} ({AGREEMENT})"

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


def _number(size: float) -> str:
    return f"{size:,.4g}" if isinstance(size, float) and size < 1000 else f"{size:,.0f}"


class _ByteCounter:
    def __init__(self, compressed: bool, stop: Event | None) -> None:
        self.stop = stop
        self.count, self.deflater = 0, zlib.compressobj(JOBLIB_LEVEL) if compressed else None

    def write(self, data: Any) -> None:
        if self.stop and self.stop.is_set():
            raise InterruptedError
        data = pickle.PickleBuffer(data).raw()
        self.count += len(self.deflater.compress(data) if self.deflater else data)


def pickled_size(model: Any, compressed: bool = False, stop: Event | None = None) -> int | None:
    """Counted as it streams, so that no second copy of the model is held.

    Once another thread sets `stop`, it raises InterruptedError.
    """
    counter = _ByteCounter(compressed, stop)
    try:
        pickle.dump(model, counter, protocol=pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):  # A lambda in a Pipeline, say.
        return None
    return counter.count + (len(counter.deflater.flush()) if counter.deflater else 0)
