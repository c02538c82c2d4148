"""Make any text safe to write in a terminal, in Markdown, in HTML and in LaTeX."""

import html
import re
import unicodedata

from wcwidth import wcswidth

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SIGNED = re.compile(r"[-+](inf|[\d.][\d.,]*+(e[-+]?\d++)?[%*]*+)?", re.ASCII | re.IGNORECASE)
# Entities serve where not every dialect of Markdown takes a backslash.
_MARKDOWN = str.maketrans(
    {
        **{c: f"\\{c}" for c in "`*_|[]#"},
        **{c: f"&#{ord(c)};" for c in "\\$~^{}"},
        **{c: html.escape(c) for c in "&<>"},
    }
)
_LATEX = str.maketrans(
    {
        **{c: f"\\{c}" for c in "&%$#_{}"},
        **{c: f"{{{c}}}" for c in "[]*"},
        # LaTeX knows these, but its default font encoding lacks them.
        **{c: rf"{{\fontencoding{{T1}}\selectfont {c}}}" for c in "«»‹›‚„ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ˛"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
_GREEK = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \varsigma \sigma \tau \upsilon \varphi \chi \psi \omega"
)
_SIGNS = (
    r"Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega "
    r"≤\leq ≥\geq ≠\neq ≈\approx ∞\infty −- ′'"
)
_MATH = {
    **{chr(ord("α") + i): command for i, command in enumerate(_GREEK.split())},
    **{sign[0]: sign[1:] for sign in _SIGNS.split()},
    **{chr(ord("₀") + i): f"{{}}_{i}" for i in range(10)},
}


def plain(text: str) -> str:
    """Show control characters, so that a label can neither break a line nor drive a terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda m: ascii(m[0])[1:-1], text)


def width(text: str) -> int:
    """Return the columns that text fills in a terminal, where some scripts are twice as wide."""
    return len(text) if text.isascii() else int(wcswidth(text))


def markdown(text: str) -> str:
    """Escape text for Markdown."""
    text = plain(text).strip().translate(_MARKDOWN)
    # At the start of a paragraph, these would begin a list or draw a rule.
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+](?:[- ]|$)))(.)", r"\1\\\2", text)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. A number stays a number."""
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]).startswith(tuple("=+-@"))
    return f"'{text}" if is_formula and not _SIGNED.fullmatch(text.strip()) else text


def hypertext(text: str) -> str:
    """Escape text for HTML."""
    return html.escape(plain(text))


def latex(text: str) -> str:
    """Escape text for LaTeX."""
    text = unicodedata.normalize("NFC", plain(text)).translate(_LATEX)
    return re.sub(r"([-,])(?=\1)", r"\1{}", text)  # no ligatures


def with_fallbacks(source: str) -> str:
    """Precede LaTeX with a stand-in for each character at which pdfLaTeX might stop.

    A stand-in is a mathematical symbol or the code point. It is used only if the document has
    no definition of its own, and never by XeLaTeX or LuaLaTeX.
    """
    lines = []
    for c in sorted(c for c in set(source) if c > "ÿ"):
        shown = rf"\ensuremath{{{_MATH[c]}}}" if c in _MATH else f"{{[U+{ord(c):04X}]}}"
        lines.append(
            rf"\expandafter\providecommand\csname u8:\detokenize{{{c}}}\endcsname{{{shown}}}%"
        )
    return "\n".join([*lines, source])
