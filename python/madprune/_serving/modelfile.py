"""The model file: a ZIP archive of a JSON header and NumPy arrays. See docs/model-file.md."""

import io
import json
import math
import sys
import tokenize
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from .._base.checks import Array, check_count
from .._model.preparation import Preparation
from .._model.signature import Signature
from .documents import Parser, Writer
from .encodings import (
    gaps_of,
    mark_first_uses,
    narrowest_exact,
    resolve_first_uses,
    sets_from,
    shared_thresholds,
    thresholds_from,
    widened,
)
from .flat import MAX_CLASSES, FlatForest, TooLargeError, check_counts, check_limit, narrowed

FORMAT = "madprune"
VERSION = 2
MAX_HEADER_BYTES = 2**24
# Real forests take up to about a hundred times their file's size to load; bombs, many thousand.
FREE_MEMORY = 2**29
MAX_EXPANSION = 1024
LOADING_BYTES_PER_NODE = 128
LOADING_BYTES_PER_VALUE = 10
# Further, for the kernel that bins its cells.
BINNED_BYTES_PER_NODE = 256
LOADING_BYTES_PER_CODE = 256
LOADING_BYTES_PER_NUMBER = 128
LOADING_BYTES_PER_FOLD = 2**21
MAX_ARRAY_HEADER_BYTES = 256
HEADER = "header.json"
CLASSES = "classes.npy"
ZIP_MAGIC = b"PK\x03\x04"
# The fields of the output stage that follow the link.
WRAPPING = ("folds", "calibrations", "operations", "threshold")
# For each version, the fields of the header and the arrays that it added.
FIELDS = {
    1: {
        "format", "version", "link", "base", "divisor", "value_step", "weight_step", "n_features",
        "feature_names", "allows_nan", "classes",
    },
    2: {"bounds", "slope", "cutoff", "matching", "preparation", *WRAPPING},
}  # fmt: skip
ARRAYS = {
    1: {"nodes", "thresholds", "leaves", "values", "weights", "classes"},
    2: {"cuts", "kinds", "set_sizes", "set_gaps", "outputs", "numbers"},
}
FIRST_LINKS = ("identity", "softmax")
# What zipfile, zlib, json and NumPy raise on damaged input, or we do on a field of the wrong type.
_DAMAGE = (
    ArithmeticError, EOFError, LookupError, OSError, RuntimeError, SyntaxError, TypeError,
    ValueError, tokenize.TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


class _UnreadableError(ValueError):
    """Its message is complete."""


def write(model: FlatForest) -> bytes:
    signature, stage = model.signature, model.stage
    values, value_step = narrowest_exact(model.values)
    weights, weight_step = narrowest_exact(model.weights)
    header = {
        "format": FORMAT,
        "version": 1,
        "link": stage.link,
        "base": stage.base.tolist(),
        "divisor": stage.divisor,
        "value_step": value_step,
        "weight_step": weight_step,
        "n_features": signature.n_features,
        "feature_names": signature.feature_names,
        "allows_nan": signature.allows_nan,
        "classes": None,
    }
    arrays = {
        "nodes": model.nodes,
        "thresholds": model.thresholds,
        "leaves": mark_first_uses(model.leaves),
        "values": values,
        "weights": weights,
    }
    if signature.classes is not None and signature.classes.dtype.hasobject:
        header["classes"] = [_plain_label(label) for label in signature.classes]
    elif signature.classes is not None:
        header["classes"] = CLASSES
        arrays["classes"] = signature.classes
    writer = Writer()
    header |= _further_fields(model, writer)
    arrays |= _further_arrays(model)
    if writer.numbers:
        arrays["numbers"] = np.array(writer.numbers, dtype=np.float64)
    if header.keys() - FIELDS[1] or arrays.keys() - ARRAYS[1] or stage.link not in FIRST_LINKS:
        header["version"] = 2
        arrays |= shared_thresholds(model)
    members = {HEADER: json.dumps(header, separators=(",", ":")).encode()}
    check_limit(len(members[HEADER]), MAX_HEADER_BYTES, "bytes of names and labels")
    for name, array in arrays.items():
        contents = io.BytesIO()
        npy.write_array(contents, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
        members[f"{name}.npy"] = contents.getvalue()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _further_fields(model: FlatForest, writer: Writer) -> dict[str, Any]:
    """Those of version 2 that the model needs."""
    fields = writer.stage(model.stage)
    if model.signature.matching != "strict" and model.signature.feature_names is not None:
        fields["matching"] = model.signature.matching
    if model.preparation != Preparation():
        fields["preparation"] = writer.preparation(model.preparation)
    return fields


def _further_arrays(model: FlatForest) -> dict[str, Array]:
    arrays = {"kinds": model.kinds, "outputs": model.outputs}
    if model.sets is not None:
        arrays |= {"set_sizes": narrowed(model.sets.sizes), "set_gaps": gaps_of(model.sets)}
    return {name: array for name, array in arrays.items() if array is not None}


def read(stream: BinaryIO, max_memory: int | None) -> FlatForest:
    if not ZIP_MAGIC.startswith(stream.read(len(ZIP_MAGIC))):
        raise ValueError("not a madprune model file, or a corrupt one: it does not begin as one")
    if max_memory is None:
        max_memory = max(FREE_MEMORY, MAX_EXPANSION * stream.seek(0, io.SEEK_END))
    check_count(max_memory, "max_memory")
    try:
        if not zipfile.is_zipfile(stream):
            raise _UnreadableError("the model file is cut short (truncated), or corrupt at its end")
        with zipfile.ZipFile(stream) as archive:
            header = _read_header(archive)
            _refuse_unknown(archive, header)
            _check_sizes(archive, header, max_memory)
            return _read_model(archive, header)
    except (TooLargeError, _UnreadableError):
        raise
    except _DAMAGE as error:
        raise ValueError(f"the model file is corrupt: {error}") from error


def _refuse_unknown(archive: zipfile.ZipFile, header: dict[str, Any]) -> None:
    """Whatever we passed over might have changed the answers."""
    versions = range(1, header["version"] + 1)
    members = {HEADER} | {f"{name}.npy" for version in versions for name in ARRAYS[version]}
    unknown = set(header).difference(*(FIELDS[version] for version in versions))
    unknown |= set(archive.namelist()) - members
    if header["version"] == 1 and header["link"] not in FIRST_LINKS:
        unknown.add(f"link {header['link']}")
    if len(set(archive.namelist())) < len(archive.namelist()):
        raise ValueError("it has two members of one name")
    if unknown:
        raise ValueError(f"version {header['version']} of the format has no {min(unknown)[:50]!r}")


def _check_sizes(archive: zipfile.ZipFile, header: dict[str, Any], max_memory: int) -> None:
    """Refuse from the arrays' shapes alone what would be slow to refuse after inflating them."""
    n_trees, n_nodes, n_splits, n_leaves = (
        math.prod(_shape(archive, name)) for name in ("weights", "nodes", "thresholds", "leaves")
    )
    check_counts(n_trees, n_nodes, n_splits, n_leaves)
    n_values, n_outputs = _shape(archive, "values")
    if n_values > n_leaves or n_outputs != (1 if _has(archive, "outputs") else len(header["base"])):
        raise ValueError("the table of leaf values does not match the trees")
    if header["classes"] == CLASSES:
        check_limit(math.prod(_shape(archive, "classes")), MAX_CLASSES, "classes")
    # zipfile stops at the size that a member declares, so these bound what is inflated.
    memory = sum(member.file_size for member in archive.infolist())
    memory += LOADING_BYTES_PER_NODE * n_nodes + LOADING_BYTES_PER_VALUE * n_values * n_outputs
    for name, most in [
        ("cuts", n_splits),
        ("kinds", n_splits),
        ("set_sizes", n_splits),
        ("outputs", n_trees),
    ]:
        if _has(archive, name) and math.prod(_shape(archive, name)) > most:
            raise ValueError(f"{name} does not match the trees")
    if _has(archive, "set_gaps"):
        memory += LOADING_BYTES_PER_CODE * math.prod(_shape(archive, "set_gaps"))
    if "preparation" in header or _has(archive, "kinds") or _has(archive, "outputs"):
        memory += BINNED_BYTES_PER_NODE * n_nodes
    if _has(archive, "numbers"):
        memory += LOADING_BYTES_PER_NUMBER * math.prod(_shape(archive, "numbers"))
    if n_folds := _count_folds(header):  # Each has a kernel, and its own copy of its leaves.
        memory += LOADING_BYTES_PER_FOLD * n_folds
        memory += LOADING_BYTES_PER_VALUE * n_outputs * min(n_leaves, n_folds * n_values)
    check_limit(memory, max_memory, "bytes of memory to load (see max_memory)")


def _count_folds(stage: dict[str, Any]) -> int:
    return sum(1 + _count_folds(fold) for fold in stage["folds"]) if "folds" in stage else 0


def _read_model(archive: zipfile.ZipFile, header: dict[str, Any]) -> FlatForest:
    names = header["feature_names"]
    nodes = _read_array(archive, "nodes", "u")
    thresholds = _read_array(archive, "thresholds", "u" if _has(archive, "cuts") else "f")
    if _has(archive, "cuts"):
        thresholds = thresholds_from(_read_array(archive, "cuts", "f"), thresholds, nodes)
    kinds, outputs, sizes, gaps = (
        _read_array(archive, name, "u") if _has(archive, name) else None
        for name in ("kinds", "outputs", "set_sizes", "set_gaps")
    )
    if (sizes is None) != (gaps is None):
        raise ValueError("set_sizes and set_gaps go together")
    parser = Parser(_read_array(archive, "numbers", "f") if _has(archive, "numbers") else [])
    stage, preparation = parser.model(header)
    return FlatForest(
        nodes=nodes,
        thresholds=thresholds,
        leaves=resolve_first_uses(_read_array(archive, "leaves", "u")),
        values=widened(
            _read_array(archive, "values", "if"), _field(header, "value_step", int | float)
        ),
        weights=widened(
            _read_array(archive, "weights", "if"), _field(header, "weight_step", int | float)
        ),
        stage=stage,
        signature=Signature(
            header["n_features"],
            _read_classes(archive, header),
            None if names is None else tuple(_field(header, "feature_names", list)),
            _field(header, "allows_nan", bool),
            header.get("matching", "strict"),
        ),
        preparation=preparation,
        kinds=kinds,
        sets=None if sizes is None or gaps is None else sets_from(sizes, gaps),
        outputs=outputs,
    )


def _read_classes(archive: zipfile.ZipFile, header: dict[str, Any]) -> Array | None:
    if header["classes"] is None:
        return None
    if header["classes"] != CLASSES:
        return np.array([_plain_label(label) for label in _field(header, "classes", list)], object)
    classes = _read_array(archive, "classes", "biufSUMm")
    if classes.dtype.kind == "U" and classes.view(np.uint32).max() > sys.maxunicode:
        raise ValueError("a label is not text")
    return classes


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if HEADER not in archive.namelist():
        raise ValueError(f"it has no {HEADER}, so it is not a madprune model")
    size = archive.getinfo(HEADER).file_size
    check_limit(size, MAX_HEADER_BYTES, "bytes of names and labels")
    with _open(archive, HEADER) as member:
        header = json.loads(member.read(size))
    if header["format"] != FORMAT:
        raise ValueError("it is not a madprune model")
    if check_count(header["version"], "version") > VERSION:
        raise _UnreadableError(
            f"the model file has format version {header['version']}, from a later version of "
            f"madprune; this one reads up to version {VERSION}"
        )
    return header


def _field(header: dict[str, Any], name: str, kind: Any) -> Any:
    if not isinstance(header[name], kind):
        raise ValueError(f"{name} has the wrong type")
    return header[name]


def _has(archive: zipfile.ZipFile, name: str) -> bool:
    return f"{name}.npy" in archive.namelist()


def _open(archive: zipfile.ZipFile, name: str) -> Any:
    # zipfile bounds the output of each read for these methods alone.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    return archive.open(name)


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    """An array's shape, checked against the member's size, since NumPy allocates on trust."""
    with _open(archive, f"{name}.npy") as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
        shape, _, dtype = npy.read_array_header_1_0(member, MAX_ARRAY_HEADER_BYTES)
        size = member.tell() + math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or size != archive.getinfo(f"{name}.npy").file_size:
        raise ValueError(f"the shape of {name} does not match its size")
    return shape


def _read_array(archive: zipfile.ZipFile, name: str, kinds: str) -> Array:
    with _open(archive, f"{name}.npy") as member:
        array = npy.read_array(member, allow_pickle=False)
    if array.dtype.kind not in kinds:
        raise ValueError(f"{name} cannot be of type {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _plain_label(label: Any) -> str | int | float:
    plain = label.item() if isinstance(label, np.generic) else label
    if not isinstance(plain, str | int | float):
        raise ValueError(f"a model file cannot hold labels of type {type(label).__name__}")
    return plain
