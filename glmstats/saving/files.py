"""The file around a saved model: its version, its checksum, and how it is replaced."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glmstats.errors import FormulaError, InputError
from glmstats.inference.fit import Fit
from glmstats.parallel import numerics
from glmstats.saving import contents
from glmstats.saving.values import NotHandedError

FORMAT, VERSION = "glmstats model", 1


class ModelFileError(InputError):
    """A file is not a whole, unchanged model in a format that this release reads."""


def checksum(model: Any) -> str:
    """Return the SHA-256 of a model's JSON, in a form that indentation does not change."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit beside ``path``, and move it into place once it is whole."""
    with numerics():
        model = contents.write(fit)
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(model), "model": model}
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], context: Mapping[str, Any]) -> Fit:
    """Read a fit, or say what is wrong with the file."""
    name = repr(os.fspath(path))
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{name} is truncated, or is not JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a model that glmstats saved.")
    if (version := document.get("version")) != VERSION or version is True:
        newer = isinstance(version, int) and version > VERSION
        raise ModelFileError(
            f"{name} has format version {version!r}, and this glmstats reads version {VERSION}. "
            + ("It is from a newer release: upgrade glmstats." if newer else "It has been edited.")
        )
    try:
        if checksum(document["model"]) != document["sha256"]:
            raise ValueError("its checksum does not match")
        with numerics():
            return contents.read(document["model"], context)
    except (NotHandedError, FormulaError):
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(
            f"{name} has been edited or damaged since it was saved: {error}."
        ) from error
