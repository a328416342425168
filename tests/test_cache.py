import ast
import errno
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftset.embed import provenance as module
from shiftset.embed.cache import Cache
from shiftset.embed.provenance import FAMILIES, PACKAGE, meaning, provenance
from shiftset.embed.spec import Spec

SPEC = Spec("model", None, "auto", "")
HASHES = ["a" * 64, "b" * 64]
ROWS = np.random.default_rng(0).random((2, 3000), np.float32)


def filled(folder):
    cache = Cache(SPEC, str(folder))
    cache.add(HASHES, {"embedding": ROWS})
    cache.flush()
    return cache, next(cache.folder.iterdir())


def served(cache):
    return [(hashes, {name: rows.tolist() for name, rows in arrays.items()}) for hashes, arrays in cache.find(HASHES)]


WHOLE = [(HASHES, {"embedding": ROWS.tolist()})]


@pytest.mark.parametrize("fault", [MemoryError(), OSError(errno.EIO, "input/output error")])
def test_a_fault_of_the_machine_deletes_no_shard(tmp_path, monkeypatch, fault):
    def fail(*_):
        raise fault

    cache, _ = filled(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipExtFile, "read", fail)
        if isinstance(fault, MemoryError):
            with pytest.raises(MemoryError):
                served(cache)
        else:
            assert served(cache) == []
    assert served(cache) == WHOLE


def test_a_damaged_shape_is_noticed(tmp_path):
    cache, shard = filled(tmp_path)
    shard.write_bytes(shard.read_bytes().replace(b"(2, 3000)", b"(2, 1000)"))
    assert served(cache) == []
    assert not shard.exists()


@given(place=st.integers(-400, 900), flip=st.integers(1, 255))
def test_no_damaged_byte_gives_wrong_features(tmp_path_factory, place, flip):
    cache, shard = filled(tmp_path_factory.mktemp("cache"))
    data = bytearray(shard.read_bytes())
    data[place] ^= flip
    shard.write_bytes(data)
    assert served(cache) in ([], WHOLE)


@pytest.mark.parametrize(
    ("file", "addition", "expected"),
    [
        ("core/images.py", "THUMBNAIL = 32", set(FAMILIES)),
        ("runtime/check.py", "MEAN_COSINE = 0.9", set(FAMILIES)),
        ("embed/judge.py", "AREA_SHARPNESS = 1", {"judge"}),
        ("runtime/in_openvino.py", "cores = None", set(FAMILIES)),
        ("embed/timm_models.py", "timm = None", {"timm"}),
        ("embed/clip.py", "open_clip = None", {"judge", "open_clip"}),
        ("core/images.py", '# A comment.\n\n"""A docstring."""', set()),
        ("core/params.py", "DINO = None", set()),
        ("embed/service.py", "Embedder = None", set()),
    ],
)
def test_an_edit_changes_the_key_of_the_families_that_run_it(tmp_path, file, addition, expected):
    package = shutil.copytree(PACKAGE, tmp_path / "shiftset", ignore=shutil.ignore_patterns("__pycache__"))
    with (package / file).open("a") as source:
        source.write(addition)
    assert {family for family in FAMILIES if provenance(family, package) != provenance(family)} == expected


@pytest.mark.parametrize("line", ["from . import new", "from ..embed.new import SCALE", "import shiftset.embed.new"])
def test_a_new_module_counts_however_it_is_imported(tmp_path, line):
    keys = set()
    for scale in (1, 2):
        package = shutil.copytree(PACKAGE / "embed", tmp_path / str(scale) / "embed").parent
        (package / "embed/judge.py").write_text(line)
        (package / "embed/new.py").write_text(f"SCALE = {scale}")
        keys.add(provenance("judge", package))
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("library", "expected"), [("pillow", set(FAMILIES)), ("timm", {"timm", "open_clip"}), ("pandas", set())]
)
def test_an_upgrade_changes_the_key_of_the_families_that_use_it(monkeypatch, library, expected):
    before, version = {family: provenance(family) for family in FAMILIES}, module.version
    monkeypatch.setattr(module, "version", lambda name: "99.0" if name == library else version(name))
    assert {family for family in FAMILIES if provenance.__wrapped__(family) != before[family]} == expected


def test_wording_has_no_meaning_and_values_have():
    plain = "def f(x):\n    if not x:\n        raise E('a')\n    return x * 2"
    worded = "def f(x: int) -> int:\n    'Doubles.'\n    if not x:  # why\n        raise E('b')\n    return (x*2)"
    assert meaning(ast.parse(plain)) == meaning(ast.parse(worded))
    for old, new in [("2", "2.0"), ("2", "'2'"), ("2", "0"), ("2", "None"), ("*", "+"), ("not ", "")]:
        assert meaning(ast.parse(plain)) != meaning(ast.parse(plain.replace(old, new)))


def test_the_meaning_of_code_is_the_same_in_every_python():
    """From 3.12 on, a class has the field `type_params`."""
    expected = ["ClassDef", {"body": [["Pass", {}]], "name": "'A'"}]
    assert meaning(ast.parse("class A: pass").body[0]) == expected
