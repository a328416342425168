"""The modules and libraries that some code runs. Parses and versions are remembered, since DVC asks on every run."""

import ast
import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from shiftset.io import syntax
from shiftset.io.files import write_text
from shiftset.io.hashes import sha256

PACKAGE = Path(__file__).parents[1]
# The parameters count by their values, and messages decide no result.
PASSED_OVER = {"shiftset", "shiftset.params", "shiftset.io.console"}


class Imports:
    def __init__(self, memo: Path, package: Path = PACKAGE) -> None:
        self.memo, self.package = memo, package
        # Installing or removing a library changes the time of the folder that holds it.
        sites = [folder for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
        self.stamp = [sha256(__file__), sha256(syntax.__file__), *(f"{s} {os.stat(s).st_mtime_ns}" for s in sites)]
        self.known: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            stored = json.loads(memo.read_bytes())
            self.known = stored["known"] if stored["stamp"] == self.stamp else {}
        self.used: dict[str, Any] = {}
        self.providers: Any = None

    def follow(self, modules: list[str]) -> dict[str, str]:
        """A digest of the meaning of each module that these import at any depth, and each library's version."""
        found: dict[str, str] = {}
        waiting, seen = list(modules), set(PASSED_OVER)
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            top, *rest = name.split(".")
            if top == "shiftset":
                base = self.package.joinpath(*rest)
                for path in filter(Path.is_file, (base.with_suffix(".py"), base / "__init__.py")):
                    file = path.relative_to(self.package).as_posix()
                    found[file], imported = self._parse(file)
                    waiting += [name.rpartition(".")[0], *imported]
            elif top not in sys.stdlib_module_names:
                found |= self._versions(top)
        return found

    def save(self) -> None:
        if self.used != self.known:
            write_text(self.memo, json.dumps({"stamp": self.stamp, "known": self.used}))

    def _parse(self, file: str) -> list[Any]:
        source = (self.package / file).read_bytes()
        key = f"{file} {hashlib.sha256(source).hexdigest()}"
        if key not in self.used and key not in self.known:
            tree, module = ast.parse(source), "shiftset." + file.removesuffix(".py").replace("/", ".")
            digest = hashlib.sha256(json.dumps(syntax.meaning(tree)).encode()).hexdigest()
            self.used[key] = [digest, syntax.imports(tree, module)]
        return self.used.setdefault(key, self.known.get(key))

    def _versions(self, library: str) -> dict[str, str]:
        if library not in self.used and library not in self.known:
            from importlib.metadata import packages_distributions

            self.providers = self.providers or packages_distributions()
            self.used[library] = _with_compiled_requirements(self.providers.get(library, []))
        return self.used.setdefault(library, self.known.get(library))


def _with_compiled_requirements(names: list[str]) -> dict[str, str]:
    """A library leaves its arithmetic to compiled ones, as scikit-learn does to SciPy, so those count too."""
    from importlib.metadata import PackageNotFoundError, distribution

    versions: dict[str, str] = {}
    waiting, seen = list(names), set(names)
    while waiting:
        with suppress(PackageNotFoundError):  # a requirement for another system
            installed = distribution(name := waiting.pop())
            if name in names or "Root-Is-Purelib: false" in (installed.read_text("WHEEL") or ""):
                versions[installed.name] = installed.version
                required = {re.split(r"[^\w.-]", line)[0] for line in installed.requires or [] if "extra" not in line}
                waiting += required - seen
                seen |= required
    return versions
