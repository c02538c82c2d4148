"""Report what the tests executed, and fail if they missed any part of the public API.

It reads the .coverage file that the README's test command leaves. The public API is all that
docs/reference lists, with every public member that those classes define or inherit.
"""

import inspect
import pkgutil
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import coverage

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "glmstats"


def members(name, entry):
    """Yield the name and the definition of each thing that an entry of the reference covers."""
    if inspect.ismodule(entry):
        for own in entry.__all__:
            yield from members(own, getattr(entry, own))
    elif inspect.isclass(entry):
        for own in dir(entry):
            if not own.startswith("_") or own == "__call__":
                yield f"{entry.__name__}.{own}", inspect.getattr_static(entry, own)
    else:
        yield name, entry


def code_behind(member):
    """Return the package's code that a member runs: its own, and that of the functions it wraps."""
    inner = [getattr(member, name, None) for name in ("fget", "compute", "func", "__func__")]
    if inspect.isfunction(member):
        held = (cell.cell_contents for cell in member.__closure__ or ())
        inner = [f for f in held if inspect.isfunction(f) and f is not member]
    found = {place for f in inner if callable(f) for place in code_behind(f)}
    if inspect.isfunction(member) and Path(member.__code__.co_filename).is_relative_to(PACKAGE):
        found.add((member.__code__.co_filename, member.__code__.co_firstlineno))
    return frozenset(found)


def public_functions():
    """Return the public functions, methods and properties, as their names by their code."""
    pages = "\n".join(p.read_text(encoding="utf-8") for p in ROOT.glob("docs/reference/*.md"))
    found = defaultdict(dict)
    for entry in re.findall(r"^::: (\S+)", pages, re.MULTILINE):
        for name, member in members(entry, pkgutil.resolve_name(entry)):
            if not getattr(member, "__isabstractmethod__", False) and (code := code_behind(member)):
                found[code].setdefault(member, name)
    return {code: list(names.values()) for code, names in found.items()}


def untested(public, data):
    """Yield the public names whose code no test has entered."""
    # An arc from minus a function's first line is a call of it, even if it is a one-line lambda.
    entered = {(file, -start) for file in data.measured_files() for start, _ in data.arcs(file)}
    tests = "\n".join(p.read_text(encoding="utf-8") for p in ROOT.glob("tests/**/*.py"))
    words = set(re.findall(r"\w+", tests))
    for code, names in public.items():
        for name in names:
            # Members that one factory makes share their code, so each must also be named in a test.
            if not code <= entered or (len(names) > 1 and name.rpartition(".")[2] not in words):
                yield name


def report(measured):
    """Print the share of statements that ran, in each subpackage."""
    total, missed = Counter(), Counter()
    for path in PACKAGE.rglob("*.py"):
        _, statements, _, missing, _ = measured.analysis2(str(path))
        for part in (path.relative_to(ROOT).parts[:-1][:2][-1], "TOTAL"):
            total[part] += len(statements)
            missed[part] += len(missing)
    print(f"{'':12} statements  missed  covered")
    for part in sorted(total, key=str.swapcase):
        print(
            f"{part:12} {total[part]:10,} {missed[part]:7,} {1 - missed[part] / total[part]:8.1%}"
        )


def main():
    """Print the report, and return 1 if a public function was never run."""
    measured = coverage.Coverage(data_file=ROOT / ".coverage")
    measured.load()
    report(measured)
    public = public_functions()
    missed, count = sorted(untested(public, measured.get_data())), sum(map(len, public.values()))
    print(f"\nTests run {count - len(missed)} of {count} public functions, methods and properties.")
    if missed:
        print("No test runs:", *missed, sep="\n  ")
    return int(bool(missed) or not count)


if __name__ == "__main__":
    sys.exit(main())
