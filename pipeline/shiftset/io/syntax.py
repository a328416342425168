"""What a module's source means and imports, for telling whether code has changed."""

import ast

WORDING = {"annotation", "returns", "exc"}  # the syntax tree's fields for type annotations and for what is raised


def meaning(node: object) -> object:
    """A syntax tree as plain lists and text, without comments, docstrings, layout, annotations or error messages.

    `ast.dump` and `ast.unparse` differ between versions of Python. Those add only fields that are empty in code
    which every version accepts, so empty fields are left out.
    """
    if isinstance(node, list):
        return [meaning(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if name not in WORDING}
        filled = {name: meaning(value) for name, value in sorted(fields.items()) if value not in (None, [])}
        return [type(node).__name__, filled]
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def imports(tree: ast.Module, module: str) -> list[str]:
    """The absolute names that a module imports, also inside functions. Not all of them are modules."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = module.split(".")[: -node.level] if node.level else []
            origin = ".".join(filter(None, [*parents, node.module]))
            names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return names
