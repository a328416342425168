"""A workspace that runs in seconds: three sites, four classes of coloured pictures, a tiny encoder and one probe.

Test files both import it and name it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import shutil

import pytest
from PIL import Image

from helpers import cli, made_once, picture, shared_folder
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace

SITES = ("north", "south", "west")
COLOURS = ("blue", "green", "red", "yellow")
EACH = 20
CHEAP = {"clean.second_opinion": None, "train.models": ["clip"], "study.splits": 0, "evaluate.draws": 100}


def draw_source(root, classes=COLOURS):
    cells = [(site, name, COLOURS[n % len(COLOURS)]) for site in SITES for n, name in enumerate(classes)]
    for cell, (site, name, colour) in enumerate(cells):
        (root / site / name).mkdir(parents=True)
        for number in range(EACH):
            drawn = picture(cell * EACH + number, (64, 64))
            Image.blend(drawn, Image.new("RGB", drawn.size, colour), 0.4).save(root / site / name / f"{number}.jpg")
    return root


def small_settings(tiny_clip):
    return CHEAP | {"source.ranks": ["environment", "thing"], "embed.model": tiny_clip, "embed.device": "cpu"}


@pytest.fixture(scope="session")
def finished(tmp_path_factory, tiny_clip):
    """It has run through DVC to a report, with its photos inside it. Tests only read it."""

    def run(folder):
        create(folder, draw_source(folder / "my photos"), small_settings(tiny_clip))
        cli("run", cwd=folder)

    return Workspace(made_once(shared_folder(tmp_path_factory, "with space/small"), run))


@pytest.fixture
def small(finished, tmp_path):
    """A copy to change."""
    return Workspace(shutil.copytree(finished.root, tmp_path / "small"))
