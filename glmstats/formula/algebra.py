"""Parse a formula into a response, terms and offsets, by Wilkinson and Rogers' algebra."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from glmstats.data import limits
from glmstats.errors import FormulaError, LimitError
from glmstats.formula.code import STRING, WORD, Code, code_of, read_tree, shown, syntax

Term = tuple[Code, ...]
Terms = dict[frozenset[Code], Term]  # in order; the order of a term's factors only names it

_TOKEN = re.compile(rf"{STRING}|`[^`]++`|{WORD}|%in%|\*\*|[=!<>]=|\S", re.DOTALL)
_NUMBER = re.compile(r"[\d.]++(e\d*+)?")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TESTS = {"==", "!=", "<", ">", "<=", ">=", "&", "!", "~"}
_ONE: Terms = {frozenset(): ()}
_NO_INTERCEPT = frozenset([Code("0", False)])  # stands in a sum that has removed it
_MOST_PRODUCTS = 100 * limits.TERMS


@dataclass(frozen=True)
class Expansion:
    """The right side of a formula. The intercept is the term with no factors.

    Attributes
    ----------
    removed : tuple of Code
        The factors that were written, but are in no term.
    has_dot : bool
        Whether the terms include ``.``, which stands for all the other columns.
    """

    terms: tuple[Term, ...]
    offsets: tuple[Code, ...]
    removed: tuple[Code, ...]
    has_dot: bool

    @property
    def intercept(self) -> bool:
        return () in self.terms[:1]


def _partners(tokens: list[str], text: str) -> dict[int, int]:
    """Return where each bracket closes."""
    partners, opened = {}, list[int]()
    for i, token in enumerate(tokens):
        if token in _CLOSERS:
            opened.append(i)
        elif token in _CLOSERS.values():
            if not opened or _CLOSERS[tokens[opened[-1]]] != token:
                raise FormulaError(f"{shown(text)} cannot be read: a {token} closes no bracket.")
            partners[opened.pop()] = i
        elif token in ("'", '"', "`"):
            raise FormulaError(f"{shown(text)} cannot be read: a {token} is never closed.")
        if len(opened) > limits.BRACKETS:
            raise LimitError(f"{shown(text)} nests over {limits.BRACKETS} brackets, the limit.")
    if opened:
        raise FormulaError(f"{shown(text)} cannot be read: a {tokens[opened[0]]} is never closed.")
    return partners


class _Tokens:
    """The tokens of some text, which ends in an empty one."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.CHARACTERS:
            raise LimitError(
                f"The formula has {len(text):,} characters, and the limit is {limits.CHARACTERS:,}."
            )
        self.text, self.tokens, self.spans = text, list[str](), list[tuple[int, int]]()
        for match in _TOKEN.finditer(text):
            self.tokens.append(match[0])
            self.spans.append(match.span())
            if match[0] in ("'", '"', "`"):
                break  # the search for its end must not start again at each later quote
        self.partners = _partners(self.tokens, text)
        self.tokens.append("")

    def between(self, first: int, last: int) -> str:
        return self.text[self.spans[first][0] : self.spans[last][1]]

    def outermost(self, start: int, stop: int) -> Iterator[int]:
        """Yield the places of the tokens that no further bracket encloses."""
        while start < stop:
            yield start
            start = self.partners.get(start, start) + 1


@lru_cache(maxsize=256)
def sides(formula: str) -> tuple[str, str]:
    """Split a formula at its ``~``."""
    own = _Tokens(formula)
    cuts = [own.spans[i][0] for i in own.outermost(0, len(own.spans)) if own.tokens[i] == "~"]
    parts = (formula[: cuts[0]].strip(), formula[cuts[0] + 1 :].strip()) if cuts else ("", "")
    if len(cuts) != 1 or not all(parts):
        raise FormulaError(
            f"A formula is a response, one ~ and the terms, as in 'y ~ x', not {shown(formula)}."
        )
    return parts


def is_offset(code: Code) -> bool:
    """Say whether a factor is ``offset(...)``."""
    if code.is_name or not code.text.startswith("offset("):
        return False
    return isinstance(call := syntax(code), ast.Call) and isinstance(call.func, ast.Name)


def _single(code: Code) -> Terms:
    return {frozenset([code]): (code,)}


def _is_word(token: str) -> bool:
    return bool(re.fullmatch(rf"{WORD}|`.+`", token, re.DOTALL))


class _Parser(_Tokens):
    """Reads terms by recursive descent, from the loosest operators: + −, * /, %in%, : and ^."""

    def __init__(self, text: str, others: tuple[str, ...]) -> None:
        super().__init__(text)
        self.others, self.at, self.products = others, 0, 0
        self.written: dict[Code, None] = {}
        self.has_dot = False

    def take(self, *choices: str) -> str:
        """Pass the next token, and return it, if it is one of these."""
        if (token := self.tokens[self.at]) not in choices:
            return ""
        self.at += 1
        return token

    def too_many(self) -> LimitError:
        return LimitError(
            f"The formula {shown(self.text)} expands beyond the limit of {limits.TERMS:,} terms. "
            "Cross fewer variables, or to a lower order."
        )

    def unexpected(self) -> FormulaError:
        token, before = self.tokens[self.at], self.tokens[self.at - 1]
        if token == "|":
            reason = "there are no random or absorbed effects. Write + C(g), or cluster by g"
        elif token in _TESTS:
            reason = f"{token} belongs in a condition. Write it as I(x > 2), or I(~flag)"
        elif token == "$":
            reason = "name a column by itself, without the table and the $"
        elif _is_word(token) or token == "(":
            reason = (
                f"nothing joins {before!r} to {token!r}. Add a +, or put a name with spaces "
                "in backticks"
            )
        elif token[:1] in ("'", '"'):
            reason = f"{token} is text, not a term. Put a column's name in backticks"
        elif token in ("", ")"):
            reason = f"a term must follow {before!r}"
        else:
            reason = f"{token!r} is out of place. Put arithmetic inside I(...)"
        return FormulaError(f"The terms {shown(self.text)} cannot be read: {reason}.")

    def sum(self, terms: Terms) -> Terms:
        """Add terms to ``terms``, and remove some."""
        first = self.at
        while self.at == first or self.tokens[self.at] in ("+", "-"):
            adds = True
            while sign := self.take("+", "-"):
                adds ^= sign == "-"
            for key, term in self.product().items():
                self.change(terms, key, term, adds)
            if len(terms) > 2 * limits.TERMS:
                raise self.too_many()
        return terms

    @staticmethod
    def change(terms: Terms, key: frozenset[Code], term: Term, adds: bool) -> None:
        if key == _NO_INTERCEPT or not key:
            kept = frozenset() if adds == (not key) else _NO_INTERCEPT
            terms.pop(_NO_INTERCEPT - kept, None)
            terms.setdefault(kept, ())
        elif adds:
            terms.setdefault(key, term)
        elif offsets := [code.name for code in term if is_offset(code)]:
            raise FormulaError(
                f"{offsets[0]} cannot be subtracted as a term. Put the sign inside it, as in "
                "+ offset(-log(t))."
            )
        else:
            terms.pop(key, None)

    def crossed(self, left: Iterable[Term], right: Iterable[Term]) -> Terms:
        terms: Terms = {}
        for a, b in product(left, right):
            term = tuple(dict.fromkeys(a + b))
            terms.setdefault(frozenset(term), term)
            self.products += 1 + len(term) // 10
            if len(terms) > 2 * limits.TERMS or self.products > _MOST_PRODUCTS:
                raise self.too_many()
        return terms

    def operands(self, start: int, sign: str, *sides: Terms) -> None:
        """Refuse a number, or the removal of the intercept, in a product."""
        if any(_NO_INTERCEPT in side or side.keys() == _ONE.keys() for side in sides):
            raise self.number_in(start, sign)

    def number_in(self, start: int, sign: str) -> FormulaError:
        text = self.between(start, self.at - 1)
        return FormulaError(
            f"{text[:200]} joins a number to a term. For arithmetic, write "
            f"I({text.replace(':', '*') if sign == ':' else text:.200})."
        )

    def product(self) -> Terms:
        start, terms = self.at, self.nesting()
        while sign := self.take("*", "/"):
            other = self.nesting()
            self.operands(start, sign, terms, other)
            if sign == "*":
                terms = _union(terms, other, self.crossed(terms.values(), other.values()))
            else:
                terms = _union(terms, self.crossed([_joined(terms)], other.values()))
        return terms

    def nesting(self) -> Terms:
        start, terms = self.at, self.interaction()
        while self.take("%in%"):
            outer = self.interaction()
            self.operands(start, "%in%", terms, outer)
            terms = self.crossed([_joined(outer)], terms.values())
        return terms

    def interaction(self) -> Terms:
        start, terms = self.at, self.power()
        while self.take(":"):
            other = self.power()
            self.operands(start, ":", terms, other)
            terms = self.crossed(terms.values(), other.values())
        return terms

    def power(self) -> Terms:
        start, base = self.at, self.atom()
        if not self.take("^", "**"):
            return base
        order, self.at = self.tokens[self.at], min(self.at + 1, len(self.spans))
        text = self.between(start, self.at - 1).replace("^", "**")[:200]
        if len(base) == 1 and self.tokens[start] != ".":
            raise FormulaError(
                f"{text} crosses a term with itself, which leaves it as it is. For a power, "
                f"write I({text})."
            )
        if not re.fullmatch(r"0*+[1-9][0-9]{0,5}", order) or _NO_INTERCEPT in base:
            raise FormulaError(
                f"{text} must cross terms to a whole order, as in (a + b + c)**2. For a power, "
                f"write I({text})."
            )
        terms, newest = dict(base), base
        for _ in range(min(int(order), len(base)) - 1):
            products = self.crossed(newest.values(), base.values())
            newest = {key: term for key, term in products.items() if key not in terms}
            terms |= newest
        return terms

    def atom(self) -> Terms:
        start, token = self.at, self.tokens[self.at]
        if self.take("."):
            self.has_dot = True
            self.products += len(self.others)
            if self.products > _MOST_PRODUCTS:
                raise self.too_many()
            return _union(*(_single(Code(name, True)) for name in self.others))
        if _NUMBER.fullmatch(token):
            return self.number()
        if token == "(" and not self.is_condition():
            self.at += 1
            terms = self.sum({})
            if not self.take(")"):
                raise self.unexpected()
            return terms
        if token in ("(", "{"):
            self.at = self.partners[start] + 1
            source = self.between(start, self.at - 1)
            code = _factor(f"I{source}" if token == "(" else source[1:-1])
        elif _is_word(token):
            self.at = self.end_of_call(start + 1)
            is_name = self.at == start + 1
            code = (
                Code(token.strip("`"), True)
                if is_name
                else _factor(self.between(start, self.at - 1))
            )
        else:
            raise self.unexpected()
        self.written[code] = None
        return _single(code)

    def number(self) -> Terms:
        start, token = self.at, self.tokens[self.at]
        self.at += 1
        if token in ("0", "1"):
            return dict(_ONE) if token == "1" else {_NO_INTERCEPT: ()}
        if self.tokens[start - 1] in ("*", ":", "/"):
            raise self.number_in(self.start_of_atom(start - 2), self.tokens[start - 1])
        if sign := self.take("*", ":", "/"):
            self.power()
            raise self.number_in(start, sign)
        raise FormulaError(f"{token[:200]} is not a term. Put arithmetic inside I(...).")

    def start_of_atom(self, last: int) -> int:
        first = next((i for i, end in self.partners.items() if end == last), last)
        return first - (first < last and _is_word(self.tokens[first - 1]))

    def is_condition(self) -> bool:
        """Say whether a bracket holds a condition, as ``(k == 4)`` does, and not terms."""
        tokens = self.tokens
        return any(
            tokens[i] in _TESTS
            or (
                tokens[i] == "%in%"
                and (tokens[i + 1] == "[" or tokens[i + 1 : i + 3] == ["c", "("])
            )
            for i in self.outermost(self.at + 1, self.partners[self.at])
        )

    def end_of_call(self, at: int) -> int:
        """Pass any arguments, subscripts and methods that follow a name."""
        while True:
            token = self.tokens[at]
            if token in ("(", "["):
                at = self.partners[at] + 1
            elif token[:1] == "." and len(token) > 1 and self.spans[at][0] == self.spans[at - 1][1]:
                at += 1
            else:
                return at


def _factor(source: str) -> Code:
    return code_of(*read_tree(source))


def _union(*sets: Terms) -> Terms:
    terms: Terms = {}
    for own in sets:
        for key, term in own.items():
            terms.setdefault(key, term)
    return terms


def _joined(terms: Terms) -> Term:
    return tuple({code: None for term in terms.values() for code in term})


@lru_cache(maxsize=256)
def parse(right: str, others: tuple[str, ...] = ()) -> Expansion:
    """Expand the right side of a formula, with ``others`` as the columns that ``.`` means."""
    parser = _Parser(right, others)
    found = parser.sum(dict(_ONE))
    if parser.tokens[parser.at]:
        raise parser.unexpected()
    found.pop(_NO_INTERCEPT, None)
    terms, offsets = [], []
    for term in sorted(found.values(), key=len):
        if not any(map(is_offset, term)):
            terms.append(term)
        elif len(term) == 1:
            offsets.append(term[0])
        else:
            raise FormulaError(f"An offset cannot be crossed: {':'.join(c.name for c in term)}.")
    if len(terms) > limits.TERMS:
        raise parser.too_many()
    present = set(_joined(found))
    removed = tuple(code for code in parser.written if code not in present)
    return Expansion(tuple(terms), tuple(offsets), removed, parser.has_dot)
