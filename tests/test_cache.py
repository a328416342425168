import errno
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftset.encoders import cache as module
from shiftset.encoders.cache import FAMILIES, PACKAGE, Cache, provenance
from shiftset.encoders.spec import Spec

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


def test_an_answer_is_given_where_it_cannot_be_kept(tmp_path):
    (tmp_path / "file").write_text("")
    assert Cache(SPEC, str(tmp_path / "file/cache")).value("name", "question", lambda: 42) == 42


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
        ("io/images.py", "THUMBNAIL = 32", set(FAMILIES)),
        ("encoders/runtime.py", "INT8 = None", set(FAMILIES)),
        ("encoders/new.py", "SCALE = 2", set(FAMILIES)),
        ("params/models.py", "DINO = None", set()),
        ("encoders/embedder.py", "Embedder = None", set()),
    ],
)
def test_an_edit_changes_the_key_if_it_could_change_a_feature(tmp_path, file, addition, expected):
    package = shutil.copytree(PACKAGE, tmp_path / "shiftset", ignore=shutil.ignore_patterns("__pycache__"))
    with (package / file).open("a") as source:
        source.write(addition)
    assert {family for family in FAMILIES if provenance(family, package) != provenance(family)} == expected


@pytest.mark.parametrize(
    ("library", "expected"), [("pillow", set(FAMILIES)), ("timm", {"timm", "open_clip"}), ("pandas", set())]
)
def test_an_upgrade_changes_the_key_of_the_families_that_use_it(monkeypatch, library, expected):
    before, version = {family: provenance(family) for family in FAMILIES}, module.version
    monkeypatch.setattr(module, "version", lambda name: "99.0" if name == library else version(name))
    assert {family for family in FAMILIES if provenance.__wrapped__(family) != before[family]} == expected
