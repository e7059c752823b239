"""madprune prune: make a saved model smaller, and print what that cost."""

from argparse import Namespace
from contextlib import ExitStack
from typing import Any

from .._compression.compress import compress
from .._pruning.job import prunable
from .._pruning.prune import prune
from .._readers.scikit_learn.layers import parts_of
from .._readers.scikit_learn.read import is_boosted
from .._readers.scikit_learn.tracing import UnknownStepError
from .._readers.scikit_learn.transformers import trace
from .._readers.scikit_learn.wrappers import final_step
from .._serving.packed import PackedForest
from .._serving.packing import why_unpackable
from .labelled import read_labelled
from .messages import in_flags, print_json
from .model_files import AS_IT_IS, WRITERS, answering, check_model_output, load_model, save_model

OF_COMPRESS = ("max_nodes", "max_bytes", "max_flash", "max_features", "calibrate")
OF_PRUNE = ("method", "n_members", "fresh", "costs", "max_cost")


def run(arguments: Namespace) -> None:
    output, given = arguments.output, {k: v for k, v in vars(arguments).items() if v is not None}
    budget, choice = ({k: given[k] for k in keys if k in given} for keys in (OF_COMPRESS, OF_PRUNE))
    compresses, suffix = arguments.compress or bool(budget), output.suffix.lower()
    if compresses and choice:
        raise ValueError("--method, --members, --fresh and costs choose members, not compression")
    if arguments.max_bytes and suffix in WRITERS:
        raise ValueError("--max-bytes limits a packed forest's file; end -o with .madprune")
    check_model_output(output, [arguments.model, arguments.data, arguments.validation])
    source = load_model(arguments.model, arguments.trust)
    model = answering(source)
    if isinstance(source, PackedForest) and not compresses:
        raise ValueError(f"{arguments.model} is packed, so it has no members; pass --compress")
    if not isinstance(model, PackedForest):
        _check_packable(model, suffix, compresses)
    needs_labels = not (compresses or is_boosted(parts_of(source)[0].core))
    feed, rows, X, y = read_labelled(model, arguments.data, arguments, needs_labels)
    options = budget | choice | {k: getattr(arguments, k) for k in ("max_loss", "scoring")}
    with ExitStack() as stack:
        stack.enter_context(feed.blaming(rows))
        if arguments.validation:
            feed, rows, *fresh = read_labelled(model, arguments.validation, arguments)
            options["validation"] = tuple(fresh)
            stack.enter_context(feed.blaming(rows))
        shrink: Any = compress if compresses else prune
        result = shrink(source, X, y, random_state=arguments.seed, **options)
    is_native = suffix in AS_IT_IS or WRITERS.get(suffix) in ("lightgbm", "xgboost")
    save_model(
        _plain(result, source, suffix) if is_native and not compresses else result, arguments
    )
    if arguments.json:
        size = {"output": str(output), "file_bytes": output.stat().st_size}
        print_json(result.report_.to_dict() | size)
    else:
        print(in_flags(result.report_))


def _plain(pruned: Any, source: Any, suffix: str) -> Any:
    """Its library's own model, which loads without madprune, if that can do all the source did."""
    try:
        plain = pruned.to_sklearn()
    except ValueError:
        return pruned
    if suffix not in AS_IT_IS:
        return plain if is_boosted(plain) else pruned
    loses_shares = hasattr(pruned, "predict_proba") and not hasattr(plain, "predict_proba")
    is_same_kind = type(final_step(source)) is type(final_step(plain))
    return pruned if loses_shares and not is_same_kind else plain


def _check_packable(model: Any, suffix: str, compresses: bool) -> None:
    parts = [(part.steps, prunable(part.core)) for part in parts_of(model)]
    if suffix in AS_IT_IS:
        return
    steps, ensemble = parts[0]
    # Whatever is compressed comes out packed, so only what stands around it can be in the way.
    reason = None if compresses else why_unpackable(ensemble)
    try:
        trace(steps + ensemble.transformers, ensemble.signature.n_features)
    except UnknownStepError as error:
        reason = f"a Pipeline with {error.step}"
    if reason:
        raise ValueError(f"end -o with .skops or .joblib, since we cannot pack {reason}")
