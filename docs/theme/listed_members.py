"""Document the members that a class lists by name, whose docstrings griffe cannot see unaided."""

import inspect
import sys
from importlib import import_module
from pathlib import Path

import griffe

sys.path.insert(0, str(Path(__file__).parents[2]))


class ListedMembers(griffe.Extension):
    def on_package(self, *, pkg, loader, **_):
        for name in ("GLM", "GLMResults", "RegularizedResults"):
            owner, real = pkg[name].final_target, getattr(import_module(pkg.name), name)
            for key, value in vars(real).items():
                member = owner.members.get(key)
                if key.startswith("_") or (member is not None and not member.is_attribute):
                    continue
                line = owner.lineno if member is None else member.lineno
                member = described(key, value, loader.modules_collection)
                member.lineno = line
                member.docstring = griffe.Docstring(inspect.getdoc(value), parent=member)
                owner.set_member(key, member)


def described(name, value, modules):
    if not inspect.isfunction(value):
        return griffe.Attribute(name)
    source = modules[f"{value.__module__}.{value.__qualname__}"]
    parameters = griffe.Parameters(griffe.Parameter("self"), *list(source.parameters)[1:])
    return griffe.Function(name, parameters=parameters, returns=source.returns)
