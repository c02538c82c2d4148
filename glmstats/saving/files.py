"""The file around a saved model: its version, its checksum, and how it is replaced."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glmstats.errors import InputError, LimitError
from glmstats.fitted.fitted_model import FittedModel
from glmstats.parallel import numerics
from glmstats.saving import contents, version1
from glmstats.saving.values import DEPTH, NotHandedError

FORMAT, VERSION = "glmstats model", 2
BYTES = 10**9
PARTS = 10**7  # lists, objects and pieces of text, which take far more memory than their bytes
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class ModelFileError(InputError):
    """A file is not a whole, unchanged model in a format that this release reads."""


def checksum(model: Any) -> str:
    """Return the SHA-256 of a model's JSON, in a form that indentation does not change."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _oversize(text: bytes) -> str | None:
    """Say which limit on its size a file is beyond."""
    if len(text) > BYTES:
        return f"{BYTES:,} bytes"
    parts = text.count(b"[") + text.count(b"{") + text.count(b'"') // 2
    return f"{PARTS:,} lists, objects and pieces of text" if parts > PARTS else None


def _encoded(fit: FittedModel) -> bytes:
    """Return a fit's file, once it is known that `load` would read it."""
    context: dict[str, Any] = {}
    with numerics():
        model = contents.write(fit, context)
        document = {"format": FORMAT, "version": VERSION, "sha256": checksum(model), "model": model}
        text = (json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n").encode()
        if limit := _oversize(text):
            raise LimitError(f"The model's file would have over {limit}, the limit. Pickle it.")
        try:
            contents.read(model, context)
        except _DAMAGE as error:
            reason = str(error).rstrip(".")
            raise InputError(f"The model is not saved, as it would not load: {reason}.") from error
    return text


def save(fit: FittedModel, path: str | os.PathLike[str]) -> None:
    """Write a fit beside ``path``, and move it into place once it is whole."""
    text = _encoded(fit)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _document(path: str | os.PathLike[str], name: str) -> dict[str, Any]:
    """Read a file's JSON, and see that it is a model of a version that this release knows."""
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        text = b"" if size > BYTES else file.read(size or BYTES + 1)  # a pipe has no size
    if limit := f"{BYTES:,} bytes" if size > BYTES else _oversize(text):
        raise LimitError(f"{name} has over {limit}, the limit for a model file.")
    try:
        document = json.loads(text)
    except RecursionError:
        raise ModelFileError(f"{name} nests over {DEPTH} levels, the limit.") from None
    except ValueError as error:
        raise ModelFileError(f"{name} is truncated, or is not JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a model that glmstats saved.")
    if (version := document.get("version")) not in (1, VERSION) or version is True:
        newer = isinstance(version, int) and version > VERSION
        raise ModelFileError(
            f"{name} has format version {version!r:.20}, and glmstats reads up to {VERSION}. "
            + ("It is from a newer release: upgrade glmstats." if newer else "It has been edited.")
        )
    return document


def load(path: str | os.PathLike[str], context: Mapping[str, Any]) -> FittedModel:
    """Read a fit, or say what is wrong with the file."""
    name, cause = repr(os.fspath(path)), "has been edited or damaged"
    document = _document(path, name)
    try:
        if checksum(model := document["model"]) != document["sha256"]:
            raise ValueError("its checksum does not match")
        cause = "has been edited, or needs a newer release of glmstats"
        with numerics():
            model = version1.upgraded(model) if document["version"] == 1 else model
            return contents.read(model, context)
    except NotHandedError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(f"{name} {cause}: {str(error)[:600].rstrip('.')}.") from error
