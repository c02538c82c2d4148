"""Split each term into parts that, with the earlier terms, span it once and only once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

Part = list[tuple[int, bool]]  # each factor, and whether it is reduced by one column
_Piece = tuple[int, int]  # as bits: the factors that are reduced, and those that are in full


def _merged(pieces: Iterable[_Piece]) -> dict[_Piece, int]:
    """Join pieces by the rule X + X:(a reduced) = X:(a in full), in the order that patsy does."""
    kept: dict[_Piece, int] = {}
    for reduced, full in sorted(pieces, key=lambda piece: (piece[0] | piece[1]).bit_count()):
        bits = (1 << i for i in range(reduced.bit_length()) if reduced >> i & 1)
        if within := [bit for bit in bits if (reduced ^ bit, full) in kept]:
            bit = min(within, key=lambda bit: kept[reduced ^ bit, full])
            del kept[reduced ^ bit, full]
            kept = _merged([*kept, (reduced ^ bit, full | bit)])
        else:
            kept[reduced, full] = 1 + next(reversed(kept.values()), 0)
    return kept


def parts(terms: Sequence[Sequence[int]], spans: Sequence[bool]) -> Iterator[list[Part]]:
    """Yield each term's parts. A factor that ``spans`` the intercept also spans its margins."""
    spanned: dict[frozenset[int], set[frozenset[int]]] = {}
    for term in terms:
        own = [f for f in term if spans[f]]
        seen, new = spanned.setdefault(frozenset(term).difference(own), set()), []
        for chosen in product((1, 0), repeat=len(own)):
            if (subset := frozenset(f for f, c in zip(own, chosen, strict=True) if c)) not in seen:
                seen.add(subset)
                new.append((sum(c << i for i, c in enumerate(chosen)), 0))
        bit = {f: 1 << i for i, f in enumerate(own)}
        yield [
            [
                (f, bool(reduced & bit.get(f, 0)))
                for f in term
                if f not in bit or (reduced | full) & bit[f]
            ]
            for reduced, full in _merged(new)
        ]
