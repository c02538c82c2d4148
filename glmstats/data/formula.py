"""Parse a formula into a response, terms and offsets. formulaic does the algebra of terms."""

import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from glmstats.data import limits
from glmstats.errors import FormulaError, LimitError
from glmstats.lazy import cached_property

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
_KEYWORDS = "class|def|del|except|from|global|import|pass|raise|return|try|while|with|yield|lambda"
_TOKENS = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]+)`"""
    # Python would reject or normalise these names inside a call.
    rf"|(?P<odd>\b(?:{_KEYWORDS})\b(?=\s*(?:[-+*/^,)}}<>=!]|$))"
    r"|(?<![\w.])\w*[^\x00-\x7f\s](?:\w|[^\x00-\x7f\s])*)"
    r"|(?P<mark>[~^(){}\[\]])"
)
_ALIAS = re.compile(r"_q\d+_")


@dataclass(frozen=True)
class Code:
    """A factor as Python code, in which aliases stand for names that Python cannot spell.

    ``aliases`` maps each alias to the column's name and to its spelling in the formula.
    """

    text: str
    is_name: bool
    aliases: tuple[tuple[str, str, str], ...] = ()

    def resolve(self, text: str) -> str:
        """Put the columns' own names back."""
        return self._restore(text, 1)

    def _restore(self, text: str, field: int) -> str:
        known = {alias[0]: alias[field] for alias in self.aliases}
        return _ALIAS.sub(lambda m: known.get(m[0], m[0]), text) if known else text

    @cached_property
    def name(self) -> str:
        """The factor's name, as formulaic would give it."""
        return self._restore(self.text, 1 if self.is_name else 2)


@dataclass(frozen=True)
class Formula:
    """The right side of a formula. The intercept is the term with no factors."""

    terms: tuple[tuple[Code, ...], ...]
    offsets: tuple[Code, ...]
    removed: tuple[Code, ...]

    @property
    def intercept(self) -> bool:
        return () in self.terms[:1]


@lru_cache(maxsize=256)
def sides(formula: str) -> tuple[Code, Code]:
    """Split a formula at its ``~``."""
    aliases: dict[tuple[str, str], str] = {}
    brackets: list[bool] = []  # for each that is open, whether it holds Python code

    def rewrite(match: re.Match[str]) -> str:
        if name := match["quoted"] or match["odd"]:
            if any(brackets) or match.start() < formula.find("~"):
                return aliases.setdefault((name, match[0]), f"_q{len(aliases)}_")
            # Outside code, a name is the same factor with or without its backticks.
            if re.fullmatch(r"[A-Za-z][\w.]*", name, re.ASCII) and not keyword.iskeyword(name):
                return name
            return aliases.setdefault((name, f"`{name}`"), f"_q{len(aliases)}_")
        if match[0] in "({[":
            brackets.append(match[0] == "{" or formula[match.start() - 1] not in " ~+-*/:(\n")
        elif match[0] in ")}]":
            del brackets[-1:]
        # R's users write a power as ^, which Python would read as exclusive or.
        return "**" if match[0] == "^" else "\0" if match[0] == "~" and not brackets else match[0]

    parts = _TOKENS.sub(rewrite, formula).split("\0")
    if len(parts) != 2 or not all(part.strip() for part in parts):
        raise FormulaError(
            f"A formula is a response, one ~ and the terms, as in 'y ~ x + g', not {formula!r}."
        )
    known = tuple((alias, *spelling) for spelling, alias in aliases.items())
    left, right = (" ".join(part.strip().splitlines()) for part in parts)
    return Code(left, bool(re.fullmatch(r"[\w.]+", left)), known), Code(right, False, known)


def has_dot(right: Code) -> bool:
    """Say whether the terms include ``.``, which stands for all the other columns."""
    return "." in right.text and bool(re.search(r"(?<![\w.)\]])\.(?![\w.])", right.text))


def _nodes(root: Any) -> Iterator[Any]:
    """Walk a tree children first, without recursion: a long sum is a deep tree."""
    stack, seen = [root], list[Any]()
    while stack:
        seen.append(node := stack.pop())
        stack.extend(node.args if isinstance(node, ASTNode) else ())
    yield from reversed(seen)


def _check(tree: Any, right: Code, others: int) -> None:
    """Refuse what formulaic would ignore, and bound the terms before they are expanded."""
    size: dict[int, float] = {}
    for node in _nodes(tree):
        if isinstance(node, Token):
            if node.kind is Token.Kind.VALUE and not node.token.isdigit():
                raise FormulaError(f"{node.token} is not a term. Put arithmetic inside I(...).")
            size[id(node)] = 1
            continue
        symbol, n = node.operator.symbol, [size[id(arg)] for arg in node.args]
        shown = [right.resolve(a.token) if isinstance(a, Token) else "(...)" for a in node.args]
        if symbol == "**" and n[0] == 1:
            raise FormulaError(
                f"{'**'.join(shown)} crosses a term with itself, which leaves it as it is. "
                f"For a power, write I({'**'.join(shown)})."
            )
        if symbol in ("*", ":", "/") and any(
            isinstance(arg, Token) and arg.kind is Token.Kind.VALUE for arg in node.args
        ):
            raise FormulaError(
                f"{symbol.join(shown)} joins a number to a term. For arithmetic, write "
                f"I({(symbol if symbol != ':' else '*').join(shown)})."
            )
        if symbol == "**":
            work = n[0] ** min(int(shown[1]), 20) if shown[1].isdigit() else 1
        else:
            work = n[0] * n[1] + (sum(n) if symbol == "*" else 0) if symbol in "*:" else sum(n)
        size[id(node)] = others if symbol == "." else work
        if symbol == "**" and 1 < work <= 20 * limits.TERMS:  # most of its products are repeats
            size[id(node)] = sum(math.comb(int(n[0]), k + 1) for k in range(int(shown[1])))
        if size[id(node)] > 2 * limits.TERMS:
            raise _too_many(right)


def _too_many(right: Code) -> LimitError:
    return LimitError(
        f"The formula {right.name[:80]!r} expands beyond the limit of {limits.TERMS:,} terms. "
        "Cross fewer variables, or to a lower order."
    )


def _expand(tree: Any, columns: tuple[str, ...]) -> list[Any]:
    """Expand the outer sum here, since formulaic takes quadratic time over a long one."""
    context = {"__formulaic_variables_available__": columns, "__formulaic_variables_used_lhs__": ()}
    summands = []
    while isinstance(tree, ASTNode) and tree.operator.symbol in "+-" and len(tree.args) == 2:
        summands.append((tree.operator.symbol, tree.args[1]))
        tree = tree.args[0]
    terms: dict[Any, None] = {}
    for sign, node in [("+", tree), *reversed(summands)]:
        for term in node.to_terms(context=context):
            if sign == "+":
                terms.setdefault(term)
            else:
                terms.pop(term, None)
    return sorted(terms, key=lambda term: term.degree)


@lru_cache(maxsize=256)
def parse(right: Code, others: tuple[str, ...] = ("_",)) -> Formula:
    """Expand the right side of a formula, with ``others`` as the columns that ``.`` means."""
    # A column named 1 would pass for the intercept.
    given = {name for _, name, _ in right.aliases}
    numerals = [name for name in others if name.isdigit() and name not in given]
    extra = tuple((f"_q{len(right.aliases) + i}_", n, f"`{n}`") for i, n in enumerate(numerals))
    right = Code(right.text, False, right.aliases + extra)
    aliased = {name: alias for alias, name, _ in right.aliases}
    try:
        tree = _PARSER.get_ast(right.text)
        _check(tree, right, len(others))
        expanded = _expand(tree, tuple(aliased.get(name, name) for name in others))
    except (FormulaicError, SyntaxError) as error:
        reason = right.resolve(str(error).splitlines()[0])
        if "`|`" in reason:
            reason = "there are no random or absorbed effects. Write + C(g), or cluster by g."
        elif "as.factor" in right.text:
            reason = "for as.factor(x), write C(x)."
        raise FormulaError(f"The terms {right.name!r} cannot be read: {reason}") from None

    def code(factor: Any) -> Code:
        used = set(_ALIAS.findall(factor.expr))
        aliases = tuple(alias for alias in right.aliases if alias[0] in used) if used else ()
        return Code(factor.expr, factor.eval_method.value == "lookup", aliases)

    terms, offsets = [], []
    for term in expanded:
        if term.degree == 0 and str(term) != "1":
            raise FormulaError(f"{term} is not a term. Put arithmetic inside I(...).")
        factors = tuple(code(f) for f in term.factors if term.degree)
        if not any(f.text.startswith("offset(") for f in factors):
            terms.append(factors)
        elif len(factors) == 1:
            offsets.append(factors[0])
        else:
            raise FormulaError(f"An offset cannot be crossed: {right.resolve(str(term))}.")
    if len(terms) > limits.TERMS:
        raise _too_many(right)
    kinds = (Token.Kind.NAME, Token.Kind.PYTHON)
    tokens = (node for node in _nodes(tree) if isinstance(node, Token) and node.kind in kinds)
    present = {factor for term in terms for factor in term} | set(offsets)
    removed = {code(token.to_factor()) for token in tokens} - present
    return Formula(tuple(terms), tuple(offsets), tuple(sorted(removed, key=lambda c: c.text)))
