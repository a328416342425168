"""A model that was trained elsewhere, as a function from a list of photos to their answers. Nothing is unpickled."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from shiftset.benchmark.scoring.answers import Answers, Classes, from_result
from shiftset.benchmark.versions import open_listed
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError, suggest
from shiftset.io.machine import cores
from shiftset.schema.features import boxes_of

Predict = Callable[[list[Image.Image]], Any]
BATCH = 32  # photos in one call
MOST_PIXELS = 100_000_000  # in one call, going by the first photo; two such batches take 600 MB
KINDS_OF_MODEL = (
    "Give a predictions file (.csv or .parquet), FILE.py:FUNCTION, the name of a timm model, or a folder with timm's "
    "config.json and model.safetensors."
)


@dataclass(frozen=True)
class FixedModel:
    name: str
    predict: Predict
    classes: Classes = None


def load_fixed(model: str | Path | Predict, device: str) -> FixedModel:
    if callable(model):
        name = getattr(model, "__name__", type(model).__name__)
        return FixedModel("model" if name == "<lambda>" else name, model)
    if not isinstance(model, str | Path):
        raise ShiftsetError(f"A {type(model).__name__} is no model. Give a function that takes a list of PIL images.")
    file, _, function = str(model).rpartition(":")
    if file.endswith(".py"):
        return FixedModel(function, _function_in(Path(file).expanduser(), function))
    if str(model).endswith(".py"):
        raise ShiftsetError(f"Name the function in {model} that takes a list of PIL images, as in {model}:predict.")
    if Path(model).expanduser().is_file():
        raise ShiftsetError(
            f"{model} is no model that shiftset opens. It never unpickles a checkpoint, since that can run any code. "
            f"{KINDS_OF_MODEL}"
        )

    from shiftset.models.timm_classifier import TimmClassifier

    classifier = TimmClassifier(str(model), device, KINDS_OF_MODEL)
    return FixedModel(Path(model).name.rpartition(":")[2] or "model", classifier, classifier.classes)


def _function_in(file: Path, name: str) -> Predict:
    """The file is run as Python would import it, and can import those beside it."""
    if not file.is_file():
        raise ShiftsetError(f"There is no file {file}. Check the name.")
    sys.path.insert(0, str(file.absolute().parent))
    with _blamed_on(f"{file} could not be run"):
        defined = runpy.run_path(str(file), run_name=file.stem)
    if not callable(defined.get(name)):
        functions = [key for key, value in defined.items() if getattr(value, "__module__", "") == file.stem]
        raise ShiftsetError(f"{file} has no function {name}. {suggest(name, functions)}")
    return defined[name]


@contextmanager
def _blamed_on(what: str, cure: str = "") -> Iterator[None]:
    """An error of the user's code, with its place."""
    try:
        yield
    except (ShiftsetError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename != __file__ and "runpy" not in frame.filename]
        place = f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
        raise ShiftsetError(f"{what}: {type(error).__name__}: {error}{place}. Mend that.{cure}") from error


def run_fixed(model: FixedModel, root: Path, rows: pd.DataFrame) -> Answers:
    """The model's answers for rows that have a `file` and a `file_sha256`. Photos are decoded while it works."""
    listed = list(zip((root / file for file in rows["file"]), rows["file_sha256"], boxes_of(rows)))
    first = open_listed(*listed[0])
    size = min(BATCH, max(1, MOST_PIXELS // (first.width * first.height)))
    paths = rows["path"].tolist()
    parts = []
    with ThreadPoolExecutor(cores()) as pool, progress(f"Running {model.name}", len(listed)) as advance:
        coming = [pool.submit(open_listed, *photo) for photo in listed[:size]]
        for start in range(0, len(listed), size):
            images = [future.result() for future in coming]
            coming = [pool.submit(open_listed, *photo) for photo in listed[start + size : start + 2 * size]]
            failed = f"{model.name} failed on {len(images)} photos, of which the first is {paths[start]}"
            with _blamed_on(failed, " It is given a list of PIL images, and must return an answer for each."):
                result = model.predict(images)
            parts.append(from_result(result, paths[start : start + size], model.classes, f"{model.name}'s result"))
            advance(len(images))
    return Answers.joined(parts)
