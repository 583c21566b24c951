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
    for node in definitions:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            bases = [each for each in definitions if each.name in map(ast.unparse, node.bases)]
            members = public(member.name for kind in [node, *bases] for member in kind.body)
            assert members == public(dir(getattr(native, node.name)))
