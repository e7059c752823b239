"""Load and save models in the formats that the commands take."""

import pickle
import zipfile
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from .._base.files import atomic_write
from .._serving import modelfile
from .._serving.modelfile import HEADER, ZIP_MAGIC
from .._serving.packed import load
from .messages import listing, naming, note

PICKLES = {".joblib", ".pkl", ".pickle"}
AS_IT_IS = {".skops", *PICKLES}
# Each ending that is no packed forest, and the library that writes it.
WRITERS = dict.fromkeys(PICKLES, "joblib") | {".skops": "skops", ".onnx": "onnx", ".tl": "treelite"}
WRITERS |= {".txt": "lightgbm", ".json": "xgboost", ".ubj": "xgboost", ".h": "", ".hpp": ""}
UNWRITTEN = (
    ".bst .bz2 .c .cbm .cc .cpp .cs .csv .dll .dylib .go .gz .h5 .java .js .jsonl .keras .lgb "
    ".mlmodel .parquet .pb .pmml .pt .pth .py .rds .rs .so .sql .tflite .wasm .xgb .xlsx .xml .xz "
    ".yaml .yml"
)


def load_model(path: Path, trusted: Sequence[str]) -> Any:
    """The model in the file; of a search, its winner. A booster's own file stays a path."""
    with naming(path):
        model = _load(path, trusted)
    return getattr(model, "best_estimator_", model)


def answering(model: Any) -> Any:
    """A booster's file or bare Booster has no labels to give until it is packed."""
    if not isinstance(model, Path) and type(model).__name__ != "Booster":
        return model
    from .._readers.dispatch import pack

    with naming(model):
        return pack(model)


def _load(path: Path, trusted: Sequence[str]) -> Any:
    """Unpickle nothing but a file whose name says that it is a pickle."""
    with path.open("rb") as stream:
        # A pickle may hold a model file, which zipfile would find inside it.
        start = stream.read(len(ZIP_MAGIC))
        if start == ZIP_MAGIC and not zipfile.is_zipfile(stream):
            raise ValueError(f"{path} is damaged or cut short")
        members = zipfile.ZipFile(stream).namelist() if start == ZIP_MAGIC else []
    if HEADER in members:
        return load(path)
    is_pickle = not PICKLES.isdisjoint(map(str.lower, path.suffixes[-2:]))
    if "schema.json" not in members and (path.suffix.lower() == ".skops" or not is_pickle):
        if start.startswith(pickle.PROTO):
            raise ValueError(f"{path} is a pickle; if you trust it, end its name with .joblib")
        return path
    from .migration import provide_old_names

    provide_old_names()
    if "schema.json" in members:
        from .skops_files import load_skops

        return load_skops(path, trusted)
    try:
        return import_module("joblib").load(path)
    except Exception as error:  # A damaged pickle can raise anything.
        raise ValueError(f"cannot load {path} as a pickle: {error!r}") from error


def save_model(model: Any, arguments: Namespace) -> None:
    """In the format that the name's ending asks for; any other ending means a packed forest."""
    path = arguments.output
    with naming(path), atomic_write(path) as stream:
        _write(model, path.suffix.lower(), stream, arguments)
    note(f"wrote {path} ({path.stat().st_size:,} bytes)")
    classes = getattr(model, "classes_", ())
    if len(classes) and WRITERS.get(path.suffix.lower()) in ("lightgbm", "xgboost", "treelite"):
        note(f"it holds no labels; its probabilities follow the order {listing(classes)}")


def _write(model: Any, suffix: str, stream: BinaryIO, arguments: Namespace) -> None:
    from .._readers.dispatch import pack

    library = WRITERS.get(suffix)
    # A pruned booster goes home with its own records of gains and counts.
    is_home = type(model).__module__.partition(".")[0] == library
    promises = {"unbounded": arguments.unbounded, "whole_codes": arguments.whole_codes}
    if library == "joblib":
        import_module("joblib").dump(model, stream)
    elif library == "skops":
        import_module("skops.io").dump(model, stream, compression=zipfile.ZIP_DEFLATED)
    elif library == "onnx":
        stream.write(pack(model).to_onnx().SerializeToString())
    elif library == "treelite":
        stream.write(pack(model).to_treelite(**promises).serialize_bytes())
    elif library == "lightgbm":
        own = model if is_home else pack(model).to_lightgbm(**promises)
        stream.write(getattr(own, "booster_", own).model_to_string().encode())
    elif library == "xgboost":
        own = model if is_home else pack(model).to_xgboost(float32=arguments.float32, **promises)
        stream.write(getattr(own, "_Booster", own).save_raw(suffix[1:]))
    elif suffix in WRITERS:
        stream.write(pack(model).to_c(arguments.name).encode())
    else:
        stream.write(modelfile.write(pack(model)._model))


def check_model_output(output: Path, inputs: Sequence[Path | None]) -> None:
    check_output(output, inputs)
    if output.suffix.lower() in UNWRITTEN.split():
        endings = " ".join([".madprune", *sorted(WRITERS)])
        raise ValueError(
            f"cannot write {output}: madprune writes no {output.suffix}, but {endings}"
        )
    if library := WRITERS.get(output.suffix.lower()):
        import_module(library)


def check_output(output: Path, inputs: Sequence[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input."""
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ValueError(f"cannot write {output}: -o needs a file's name, in a folder that exists")
    for source in filter(None, inputs):
        file = Path("/dev/stdin") if str(source) == "-" else source
        if output.is_file() and file.exists() and output.samefile(file):
            raise ValueError(f"-o {output} would replace the input {source}; choose another name")
