"""One factor of a formula as Python's syntax, into which R's spellings are translated."""

import ast
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce

from glmstats.caching import cached_property
from glmstats.data import limits
from glmstats.errors import FormulaError, LimitError

STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
WORD = r"(?:[\w.]|[^\x00-\x7f\s])++"
_TOKEN = re.compile(rf"{STRING}|`[^`]++`|{WORD}|%in%|%/%|%%|&&|\|\||!=|\S|\s++", re.DOTALL)
_ALIAS = re.compile(r"_q\d+_")
_KEYWORD_ARGUMENT = re.compile(r"\s*+=(?!=)")
_AFTER_A_NAME = re.compile(r"\s*+(?:[-+*/^,)\]}<>=!&|%]|$)")
_OPERATOR_WORDS = {"and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None"}
# No operator of Python's binds as R's %...% do, so each is marked, and grouped after the parse.
_FROM_R = {"^": "**", "%in%": " @ _in_ @ ", "%/%": " @ _quotient_ @ ", "%%": " @ _remainder_ @ "}
_SPECIAL: dict[str, Callable[[ast.expr, ast.expr], ast.expr]] = {
    "_in_": lambda a, b: ast.Compare(a, [ast.In()], [b]),
    "_quotient_": lambda a, b: ast.BinOp(a, ast.FloorDiv(), b),
    "_remainder_": lambda a, b: ast.BinOp(a, ast.Mod(), b),
}
# Python's words bind more loosely than a comparison, as R's signs do. Python's own signs do not.
_LOGIC = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not "}
_ADVICE = {
    "$": "Name a column by itself, without the table and the $.",
    ":": "For the numbers from 1 to 3, write c(1, 2, 3).",
    "!": "Put a negation in brackets, as in (!flag).",
    "=": "To compare two values, write ==.",
}
_SHALLOW = 40  # ast.unparse is recursive, and is given trees of at most this height


@dataclass(frozen=True)
class Code:
    """A column's name, or Python code in which aliases stand for what Python cannot spell.

    ``aliases`` maps each alias to the name and to its spelling in the formula.
    """

    text: str
    is_name: bool
    aliases: tuple[tuple[str, str, str], ...] = ()

    def resolve(self, text: str) -> str:
        """Put the names back."""
        return _restored(text, self._names)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {alias: name for alias, name, _ in self.aliases}

    def spelt(self, text: str) -> str:
        """Put the names back as the formula spells them."""
        return _restored(text, {alias: spelling for alias, _, spelling in self.aliases})

    @cached_property
    def name(self) -> str:
        """The factor's name, as formulaic would give it."""
        return self.resolve(self.text) if self.is_name else self.spelt(self.text)

    @property
    def source(self) -> str:
        """The factor as it may stand among the terms of a formula."""
        return f"`{self.name}`" if self.is_name else f"{{{self.name}}}"


def _restored(text: str, known: dict[str, str]) -> str:
    return _ALIAS.sub(lambda m: known.get(m[0], m[0]), text) if known else text


def shown(text: str) -> str:
    """Quote part of a formula in a message."""
    return repr(text if len(text) <= 200 else f"{text[:150]} ... {text[-40:]}")


def _parse(text: str, source: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep(source) from None
    except (SyntaxError, ValueError):
        signs = {match[0] for match in _TOKEN.finditer(source)}
        advice = [text for sign, text in _ADVICE.items() if sign in signs]
        raise FormulaError(
            f"{shown(source)} cannot be read. {' '.join(advice[:1]) or 'Check its commas.'} "
            "Put an unusual column name in backticks."
        ) from None


def too_deep(source: str) -> LimitError:
    """Return the error for a factor that is beyond the limit on nesting."""
    return LimitError(
        f"{shown(source)} has over {limits.DEPTH:,} operations within one another, the limit. "
        "Compute it as a column of the data."
    )


@lru_cache(maxsize=1024)
def syntax(code: Code) -> ast.expr:
    """Parse a factor. The tree is shared, and must not be changed."""
    return _parse(code.text, code.name)


def spelling(node: ast.AST, code: Code) -> str | None:
    """Return the column that a name, a dotted name or ``Q("name")`` would stand for."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return code.resolve(".".join([node.id, *parts[::-1]])) if isinstance(node, ast.Name) else None


def rewritten(tree: ast.expr, change: Callable[[ast.expr, ast.AST], ast.expr]) -> ast.expr:
    """Replace each node by ``change(node, parent)``, children first and without recursion."""
    root = ast.Expression(tree)
    for parent in reversed(list(ast.walk(root))):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, list):
                value[:] = [change(v, parent) if isinstance(v, ast.expr) else v for v in value]
            elif isinstance(value, ast.expr):
                setattr(parent, field, change(value, parent))
    return root.body


def _is_chain(node: ast.AST, parent: ast.AST) -> bool:
    """Say whether a node is the left part of a run of operators that needs no brackets."""
    if not (isinstance(node, ast.BinOp) and isinstance(parent, ast.BinOp) and parent.left is node):
        return False
    kinds = {type(node.op), type(parent.op)}
    return kinds <= {ast.Add, ast.Sub} or (len(kinds) == 1 and ast.Pow not in kinds)


def unparse(tree: ast.expr) -> str:
    """Write a tree, which is spoilt, so that it means the same to R's users and to Python's."""
    heights: dict[ast.AST, int] = {}

    def written(node: ast.expr, parent: ast.AST) -> ast.expr:
        heights[node] = 1 + max((heights.get(n, 0) for n in ast.iter_child_nodes(node)), default=0)
        is_logic = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr)
        if is_logic and isinstance(parent, ast.Compare):
            return ast.Name(f"({ast.unparse(node)})")
        if heights[node] >= _SHALLOW and isinstance(node, ast.Call | ast.Attribute):
            return ast.Name(ast.unparse(node))
        if heights[node] >= _SHALLOW and not isinstance(node, ast.Starred | ast.Slice):
            return ast.Name(("{}" if _is_chain(node, parent) else "({})").format(ast.unparse(node)))
        return node

    return ast.unparse(rewritten(tree, written))


def _as_signs(node: ast.expr, parent: ast.AST) -> ast.expr:
    """Write logic with &, | and ~ again, now that it has been grouped."""
    if isinstance(node, ast.BoolOp):
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, sign, b), node.values)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return ast.UnaryOp(ast.Invert(), node.operand)
    return node


def _as_special(node: ast.expr, parent: ast.AST) -> ast.expr:
    """Group a marked operator as R does, so that ``2 * k %% 3`` is ``2 * (k %% 3)``."""
    match node:
        case ast.BinOp(ast.BinOp(a, ast.MatMult(), ast.Name(mark)) as marked, ast.MatMult(), b):
            if mark not in _SPECIAL:
                return node
            is_bracketed = getattr(a, "col_offset", None) != marked.col_offset
            if (
                isinstance(a, ast.BinOp)
                and isinstance(a.op, ast.Mult | ast.Div)
                and not is_bracketed
            ):
                a.right = _SPECIAL[mark](a.right, b)
                return a
            return _SPECIAL[mark](a, b)
    return node


class _Translator:
    """Rewrites a factor token by token, and gathers the aliases that it needs."""

    def __init__(self, source: str) -> None:
        self.source, self.aliases = source, dict[tuple[str, str], str]()
        self.taken = set(_ALIAS.findall(source))
        self.first = 0

    def alias(self, name: str, written: str) -> str:
        while f"_q{self.first + len(self.aliases)}_" in self.taken:
            self.first += 1
        return self.aliases.setdefault((name, written), f"_q{self.first + len(self.aliases)}_")

    def word(self, word: str, end: int) -> str:
        """Alias the parts of a name that Python would reject or normalise."""
        if word[0].isdigit() and word.isascii():
            return word
        if "." in word and _KEYWORD_ARGUMENT.match(self.source, end):
            return word.replace(".", "_")  # as in R's include.lowest
        is_name = "." in word or (
            word not in _OPERATOR_WORDS and _AFTER_A_NAME.match(self.source, end)
        )
        return ".".join(
            self.alias(part, part)
            if not part.isascii() or (is_name and keyword.iskeyword(part))
            else part
            for part in word.split(".")
        )

    def __call__(self, match: re.Match[str]) -> str:
        token = match[0]
        if token.isspace():
            return " "
        if token[0] == "`" and len(token) > 1:
            return self.alias(token[1:-1], token)
        if re.fullmatch(WORD, token):
            return self.word(token, match.end())
        return _FROM_R.get(token) or _LOGIC.get(token, token)


def code_of(tree: ast.expr, aliases: tuple[tuple[str, str, str], ...]) -> Code:
    """Return the factor that a tree stands for. The tree is spoilt."""
    if isinstance(tree, ast.Name):
        return Code(Code("", False, aliases).resolve(tree.id), True)
    text = unparse(tree)
    used = set(_ALIAS.findall(text))
    return Code(text, False, tuple(alias for alias in aliases if alias[0] in used))


def read_tree(source: str) -> tuple[ast.expr, tuple[tuple[str, str, str], ...]]:
    """Parse what the user wrote, with R's operators and their precedence."""
    tokens, translate = set(_TOKEN.findall(source)), _Translator(source)
    if (has_signs := tokens & _LOGIC.keys()) and tokens & {"and", "or", "not"}:
        raise FormulaError(
            f"{shown(source)} mixes the signs &, | and ! with the words and, or and not. "
            "Use only the signs."
        )
    tree = _parse(_TOKEN.sub(translate, source), source)
    tree = rewritten(tree, _as_special) if tokens & _FROM_R.keys() else tree
    aliases = tuple((alias, *names) for names, alias in translate.aliases.items())
    return rewritten(tree, _as_signs) if has_signs else tree, aliases
