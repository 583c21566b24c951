"""mypy checks the package against the stub. This checks the stub against the module."""

import ast
from pathlib import Path

from support import built

native = built.package()._native


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_names_what_the_native_module_has():
    stub = ast.parse(Path(native.__file__).with_name("_native.pyi").read_text())
    definitions = [node for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    constants = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert public(node.name for node in definitions) | constants == public(dir(native))
    classes = {node.name: node for node in definitions if isinstance(node, ast.ClassDef)}

    def members_of(kind):
        own = public(member.name for member in kind.body if isinstance(member, ast.FunctionDef))
        return own.union(*(members_of(classes[ast.unparse(base)]) for base in kind.bases))

    for name in public(classes):
        assert members_of(classes[name]) == public(dir(getattr(native, name)))
