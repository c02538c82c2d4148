"""Read linear hypotheses, Rθ = q, from text or from a matrix."""

import ast
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed, Matrix
from glmstats.errors import FormulaError, InputError, nearest
from glmstats.model.specification import Specification


def are_apart(R: Matrix) -> bool:
    """Say whether each row of R restricts one parameter, of its own."""
    rows, columns = R.nonzero()
    return bool(R.shape[0] == len(rows) == len(set(rows.tolist())) == len(set(columns.tolist())))


@dataclass(frozen=True)
class Hypothesis:
    """The restrictions Rθ = q on the reported parameters, with a label for each."""

    R: Array
    q: Array
    labels: list[str]

    def independent(self) -> "Hypothesis":
        """Leave out restrictions that follow from earlier ones, and refuse a contradiction."""
        if are_apart(self.R):
            return self
        used = self.R[:, self.R.any(axis=0)]
        used = used / np.abs(used).max(axis=0, initial=0)
        kept, basis = list[int](), np.empty((0, used.shape[1] + 1))
        for i, row in enumerate(np.column_stack([used, self.q])):
            rest = row - (basis[:, :-1] @ row[:-1]) @ basis
            size = np.linalg.norm(rest[:-1])
            if size > 1e-10 * np.linalg.norm(row[:-1]):
                kept, basis = [*kept, i], np.vstack([basis, rest / size])
            elif abs(rest[-1]) > 1e-10 * np.abs(self.q).max():
                raise InputError(f"The restriction {self.labels[i]!r} contradicts the others.")
        return Hypothesis(self.R[kept], self.q[kept], [self.labels[i] for i in kept])


def spellings(spec: Specification) -> dict[str, list[int]]:
    """Map each way to write a name to its parameters. A bare term stands for it in every class."""
    known = defaultdict(list)
    for j, name in enumerate(spec.reported.labels):
        if isinstance(name, tuple):
            known[name[1]].append(j)
            known[f"{name[0]}:{name[1]}"] = [j]
    return {**known, **{name: [j] for j, name in enumerate(spec.names)}}


def _tokenise(text: str, known: dict[str, list[int]]) -> tuple[str, list[str]]:
    """Replace each name in the text by an identifier, the longest names first."""
    squeezed = "".join(text.split())
    present = [name for name in known if "".join(name.split()) in squeezed]
    names = sorted(present, key=lambda name: (-len(name), name not in text))

    def pattern(name: str) -> str:
        parts = re.findall(r"\w+|\S", name)
        start = r"(?<![\w.])" if re.match(r"\w", name) else ""
        end = r"(?![\w.])" if re.match(r"\w", name[-1:]) else ""
        return f"(`?{start}{'[ ]*'.join(map(re.escape, parts))}{end}`?)"

    def identifier(match: re.Match[str]) -> str:
        written = match[0].strip("`")  # two names may differ only in their spaces
        return f" _{names.index(written) if written in names else (match.lastindex or 1) - 1}_ "

    return re.sub("|".join(map(pattern, names)), identifier, text) if names else text, names


def _linear(node: ast.expr, names: list[str]) -> Computed:
    """Return an expression's coefficient on each name, and then its constant."""
    match node:
        case ast.Constant(value=int(c) | float(c)):
            return np.append(np.zeros(len(names)), c)
        case ast.Name(id=name) if re.fullmatch(r"_\d+_", name):
            return np.eye(1, len(names) + 1, int(name.strip("_")))[0]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
            return _linear(operand, names) * (-1 if isinstance(op, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _linear(left, names), _linear(right, names)
            if isinstance(op, ast.Add | ast.Sub):
                return a + b if isinstance(op, ast.Add) else a - b
            if isinstance(op, ast.Mult) and not (a[:-1].any() and b[:-1].any()):
                return a * b[-1] if a[:-1].any() else b * a[-1]
            if isinstance(op, ast.Div) and not b[:-1].any() and b[-1]:
                return a / b[-1]
            raise FormulaError("A hypothesis must be linear. For anything else, use delta_method.")
    raise SyntaxError


def _from_text(text: str, spec: Specification) -> Hypothesis:
    known = spellings(spec)
    code, names = _tokenise(text, known)

    def written(code: str) -> str:
        return " ".join(re.sub(r" _(\d+)_ ", lambda m: names[int(m[1])], code).split())

    R, q, labels = [], [], []
    # statsmodels' users may put each restriction in brackets.
    for part in re.split(r"[,;\n]", re.sub(r"\(([^()]*=[^()]*)\)", r"\1", code)):
        sides = re.split("==?", part) if "=" in part else [part, "0"]
        forms = []
        for side in sides:
            try:
                forms.append(_linear(ast.parse(side.strip(), mode="eval").body, names))
            except SyntaxError:
                strays = [s for s in re.split(r" [-+*/] ", written(side)) if s not in known]
                stray = next((s for s in strays if re.search(r"[^\d.]", s)), written(side))
                raise FormulaError(
                    f"In {text!r}, {stray!r} is not a coefficient. {nearest(stray, spec.names)}"
                ) from None
        for side, form in zip(sides[:-1], forms[:-1], strict=True):
            form = form - forms[-1]
            used = [(known[name], c) for name, c in zip(names, form, strict=False) if c]
            if not used:
                raise FormulaError(f"{written(part)!r} restricts no coefficient.")
            copies = max(len(at) for at, _ in used)
            for k in range(copies):
                R.append(row := np.zeros(len(spec.reported.labels)))
                for at, c in used:
                    row[at[k % len(at)]] += c
                q.append(0.0 - form[-1])
                level = f"{(spec.family.predictor_names or [])[k]}: " if copies > 1 else ""
                labels.append(f"{level}{written(side)} = {written(sides[-1])}")
    return Hypothesis(np.array(R), np.array(q), labels)


def hypothesis(given: Any, spec: Specification) -> Hypothesis:
    """Read text such as ``"a = 0, b = c"``, a list of such, a matrix R, or a pair (R, q)."""
    if isinstance(given, list | tuple) and given and all(isinstance(g, str) for g in given):
        given = ", ".join(given)
    if isinstance(given, str):
        return _from_text(given, spec)
    names = spec.names
    pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
    R, q = given if pair else (given, 0.0)
    R = R.to_frame().T if isinstance(R, pd.Series) else R
    if isinstance(R, pd.DataFrame) and set(R.columns) <= set(names):
        R = R.reindex(columns=names, fill_value=0)
    R, q = np.atleast_2d(np.asarray(R, dtype=float)), np.ravel(np.asarray(q, dtype=float))
    if R.ndim != 2 or R.shape[1] != len(names) or len(q) not in (1, len(R)):
        raise InputError(
            f"A hypothesis needs a column for each of the {len(names)} coefficients, and a value "
            f"for each row, but has shapes {R.shape} and {q.shape}."
        )
    if not (np.isfinite(R).all() and np.isfinite(q).all()):
        raise InputError("A hypothesis must hold only finite numbers.")
    return Hypothesis(R, np.broadcast_to(q, len(R)), [f"c{i}" for i in range(len(R))])
