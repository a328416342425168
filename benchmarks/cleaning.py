"""Measure cleaning against planted truths and model-made labels.

    python benchmarks/cleaning.py WORKSPACE [MEASUREMENT ...]

WORKSPACE has been run up to `clean`: on Office-Caltech for `copies` and `sketches`, on the stand-in tree for
`duplicates`, `camera` and `unclear`, and on any photos for `versions`, `many` and `labels`.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from augmenting import VERSIONS
from shiftset.benchmark.audit.twins import find_twins
from shiftset.corpus.clean import rules
from shiftset.corpus.clean.families import first_of_group
from shiftset.corpus.clean.rules import Findings
from shiftset.io.hashes import hash_files
from shiftset.io.images import open_photo
from shiftset.params import Clean
from standin import StandIn, embed_files, table

HERE = Path(__file__).parent
DEFAULTS = Clean()


@contextmanager
def with_pictures(standin: StandIn, labels: pd.DataFrame, pictures: Iterable[Image.Image]) -> Iterator[Findings]:
    """The workspace's photos, followed by `pictures` under the given rows of labels."""
    evidence = standin.evidence()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.jpg") for number in range(len(labels))]
        for file, picture in zip(files, pictures):
            picture.save(file, quality=85)
        hashes, judged = hash_files(list(map(str, files))), embed_files(files)
        evidence = replace(
            evidence,
            embedding=np.concatenate([evidence.embedding, judged["embedding"]]),
            cues={cue: np.concatenate([evidence.cues[cue], judged[cue]]) for cue in ("area", "pixels")},
        )
        paths = [os.path.relpath(file.resolve(), Path(evidence.root).resolve()) for file in files]
        photos = pd.concat([standin.photos, labels.assign(path=paths, sha256=hashes)], ignore_index=True)
        yield Findings(photos, evidence, DEFAULTS.duplicate_threshold)


def _resaved(image: Image.Image) -> Image.Image:
    image.save(data := BytesIO(), "JPEG", quality=40)
    return Image.open(data)


def _crop(image: Image.Image, *sides: float) -> Image.Image:
    left, top, right, bottom = (round(side * size) for side, size in zip(sides, image.size * 2))
    return image.crop((left, top, image.width - right, image.height - bottom))


EDITS = {
    "re-encoded at quality 40": _resaved,
    "resized to half": lambda image: image.resize((image.width // 2, image.height // 2)),
    "mirrored": ImageOps.mirror,
    "brightened by 30%": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "cropped 5% a side": lambda image: _crop(image, 0.05, 0.05, 0.05, 0.05),
    "cropped 10% a side": lambda image: _crop(image, 0.1, 0.1, 0.1, 0.1),
    "cropped 10% at a corner": lambda image: _crop(image, 0.1, 0.1, 0, 0),
}


def speck(random: np.random.Generator) -> Image.Image:
    """A small dark bird near the middle of one and the same blue sky."""
    sky = np.linspace([90, 150, 225], [150, 195, 240], 375)[:, None] + random.normal(0, 1.5, (375, 500, 3))
    image, (x, y), span = Image.fromarray(sky.astype(np.uint8)), random.normal([250, 187], 40), random.uniform(3, 12)
    wings = [(x - span, y + random.normal(0, span / 2)), (x, y), (x + span, y + random.normal(0, span / 2))]
    ImageDraw.Draw(image).line(wings, fill=(30, 30, 35), width=3)
    return image


def duplicates(standin: StandIn) -> None:
    random, each = np.random.default_rng(0), 40
    originals = standin.photos.drop_duplicates("sha256").sample(each * len(EDITS), random_state=0)
    edits = np.repeat(list(EDITS), each)
    pictures = [EDITS[edit](open_photo(standin.tree / path)) for path, edit in zip(originals["path"], edits)]
    pictures += [speck(random) for _ in range(each)]
    labels = pd.concat([originals, originals.iloc[[0] * each]])
    with with_pictures(standin, labels, pictures) as findings:
        flagged = rules.duplicate(findings.photos, findings, DEFAULTS)["flagged"]
    planted = pd.DataFrame({"copy": [*edits, *["different specks in a sky"] * each]})
    planted["removed"] = flagged.reindex(findings.photos.index[-len(labels) :], fill_value=False).to_numpy()
    table(f"Planted copies, {each} of each", planted.groupby("copy", sort=False, as_index=False).mean())
    print(f"All copies: {planted['removed'][: len(originals)].mean():.3f}")


def audited(findings: Findings, tested: np.ndarray) -> np.ndarray:
    """Whether the audit's search objects to each of the `tested` rows, if all other photos are trained on."""
    photos, evidence = findings.photos, findings.evidence
    rows = photos[["path"]].assign(row=photos.index, manifest=np.where(photos.index.isin(tested), "val", "train"))
    twins = find_twins(rows, photos, {"embedding": evidence.embedding, "pixels": evidence.pixels}, evidence.root)
    return photos["path"][tested].isin(twins["path"]).to_numpy()


def planted_versions(standin: StandIn, originals: pd.DataFrame, edits: np.ndarray) -> pd.DataFrame:
    """For a version of each of `originals`, whether cleaning keeps the two together, and whether the audit finds it."""
    random = np.random.default_rng(0)
    pictures = (VERSIONS[edit](open_photo(standin.tree / path), random) for path, edit in zip(originals["path"], edits))
    found = pd.DataFrame({"edit": edits})
    with with_pictures(standin, originals, pictures) as findings:
        planted = findings.photos.index[-len(edits) :].to_numpy()
        found["audit"] = audited(findings, planted)
        paths = findings.photos["path"]
        for column, names in {
            "no names": paths,
            "names": linked_as_versions(paths, planted, originals, findings),
        }.items():
            named = replace(findings, photos=findings.photos.assign(path=names))
            groups = first_of_group(named.pairs, len(paths))
            found[column] = groups[planted] == groups[originals.index]
            print(f"With {column}, the largest group has {np.bincount(groups).max()} photos.")
    return found.assign(**{"audit alone": found["audit"] & ~found["no names"]})


def linked_as_versions(paths: pd.Series, planted: np.ndarray, originals: pd.DataFrame, findings: Findings) -> pd.Series:
    """`paths`, with each planted file also under the name that Roboflow would give it."""
    paths = paths.copy()
    for row, original in zip(planted, originals["path"]):
        name = Path(paths[row]).with_name(
            f"{Path(original).stem}_jpg.rf.{findings.photos['sha256'][row][:32]}{row}.jpg"
        )
        Path(findings.evidence.root, name).hardlink_to(Path(findings.evidence.root, paths[row]))
        paths[row] = str(name)
    return paths


def versions(standin: StandIn) -> None:
    """One version each of 400 photos, so that none is found by way of another."""
    edits = np.repeat(list(VERSIONS), 40)
    found = planted_versions(
        standin, standin.photos.drop_duplicates("sha256").sample(len(edits), random_state=0), edits
    )
    table("Planted versions, 40 of each", found.groupby("edit", sort=False, as_index=False).mean())
    table("All versions", [found.drop(columns="edit").mean().to_dict()])


def many(standin: StandIn) -> None:
    """60 versions each of five photos."""
    originals = standin.photos.drop_duplicates("sha256").sample(5, random_state=1)
    found = planted_versions(standin, originals.loc[originals.index.repeat(60)], np.resize(list(VERSIONS), 300))
    table("60 versions of each photo", [found.drop(columns="edit").mean().to_dict()])


def visit(scene: Image.Image, animal: Image.Image, frames: int, random: np.random.Generator) -> Iterator[Image.Image]:
    """An animal of 30 to 200 px walks through the scene, by day or by night."""
    side, night = int(random.integers(30, 200)), random.random() < 0.4
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).ellipse((0, 0, side, side), fill=255)
    left, top = random.integers(0, [scene.width - 2 * side, scene.height - side])
    for step in range(frames):
        frame = scene.copy()
        frame.paste(animal.resize(mask.size), (int(left) + step * side // frames, int(top)), mask)
        if night:
            dim = 0.35 * np.asarray(frame.convert("L")) + random.normal(0, 3, frame.size[::-1])
            frame = Image.fromarray(dim.clip(0, 255).astype(np.uint8)).convert("RGB")
        yield frame


def camera(standin: StandIn) -> None:
    """One site with 60 visits of five frames each, by three species, and no times to go by."""
    random, photos, frames = np.random.default_rng(0), standin.photos, 5
    scene = open_photo(standin.tree / photos.query("kingdom == 'Fungi'")["path"].iloc[1]).resize((800, 562))
    animals = photos[photos["genus"].isin(["Bubalus", "Vulpes", "Struthio"])].sample(60, random_state=0)
    pictures = (
        frame for path in animals["path"] for frame in visit(scene, open_photo(standin.tree / path), frames, random)
    )
    with with_pictures(standin, animals.loc[animals.index.repeat(frames)], pictures) as findings:
        verdicts = rules.apply_rules(findings, DEFAULTS)
        groups = first_of_group(findings.pairs, len(findings.photos))[len(photos) :]
        objections = audited(findings, len(photos) + np.flatnonzero(np.isin(groups, np.unique(groups)[::2]))).sum()
    removed = verdicts.loc[verdicts["flagged"] & (verdicts.index >= len(photos)), "reason"].value_counts()
    sizes, visits = pd.Series(groups).value_counts(), groups.reshape(-1, frames)
    grouping = {"groups": len(sizes), "largest": sizes.max(), "whole visits": (visits == visits[:, :1]).all(1).mean()}
    grouping["audit's objections, with half of the groups tested"] = objections
    table(f"A fixed camera's {len(groups)} frames", [removed.reindex(rules.RULES, fill_value=0).to_dict() | grouping])


def misfiled(photos: pd.DataFrame, levels: list[str], random: np.random.Generator) -> pd.DataFrame:
    """Give 2% of the photos the labels of a random photo of a random other class, as a move between folders does."""
    result = photos.copy()
    for row in random.choice(photos.index, len(photos) // 50, replace=False):
        other = random.choice(sorted(set(photos["class"]) - {photos["class"][row]}))
        result.loc[row, levels] = photos.loc[random.choice(photos.index[photos["class"] == other]), levels]
    return result


def labels(standin: StandIn) -> None:
    """cleanlab gets both encoders' embeddings of every photo, and the C that turns out best for it."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    evidence, results = standin.evidence(), []
    photos = standin.photos[
        standin.photos["included"] & (pd.read_parquet(standin.work.status)["reason"] != "duplicate")
    ]
    findings = Findings(photos, evidence, DEFAULTS.duplicate_threshold)
    features = np.hstack(
        [standin.store(encoder)["embedding"][photos.index] for encoder in (None, DEFAULTS.second_encoder)]
    )
    for seed in range(10, 15):
        planted = misfiled(photos, list(evidence.levels), np.random.default_rng(seed))
        wrong, given = planted["class"] != photos["class"], pd.factorize(planted["class"])[0]
        found = {}
        classes_only = planted.assign(**{level: "" for level in evidence.levels if level != "class"})
        for tool, labelled in {"shiftset": planted, "shiftset, told only the classes": classes_only}.items():
            verdicts = rules.label(labelled, findings, DEFAULTS)
            found[tool] = verdicts["score"], verdicts["flagged"]
        for c in (0.3, 1, 3):
            probe, folds = LogisticRegression(C=c, max_iter=300), StratifiedKFold(5, shuffle=True, random_state=seed)
            probabilities = cross_val_predict(probe, features, given, cv=folds, method="predict_proba")
            issues = find_label_issues(given, probabilities, n_jobs=1)
            found[f"cleanlab, C = {c}"] = -get_label_quality_scores(given, probabilities), issues
        for tool, (score, flagged) in found.items():
            quality = {"precision": wrong[flagged].mean(), "recall": flagged[wrong].mean()}
            results.append({"tool": tool, "100 (1 - AP)": 100 * (1 - average_precision_score(wrong, score))} | quality)
    table("2% wrong classes, mean of five seeds", pd.DataFrame(results).groupby("tool", as_index=False).mean())


def copies(standin: StandIn) -> None:
    """A removed photo is a true copy if its file is repeated, or if copies.csv says so."""
    photos = standin.photos.merge(pd.read_csv(HERE / "copies.csv"), how="left")
    repeated = photos["sha256"].duplicated()
    truth = photos["copy"].map({1: "a copy", 0: "no copy"}).fillna("not labelled").mask(repeated, "the same file")
    removed = pd.read_parquet(standin.work.status)["reason"] == "duplicate"
    table("Removed as duplicates", truth[removed].value_counts().reset_index())
    pairs = pd.read_parquet(standin.work.pairs)
    sizes = np.bincount(first_of_group(pairs, len(photos))[~removed])
    print(f"{sizes[sizes > 1].sum()} of the other photos are in groups, of which the largest has {sizes.max()}.")


def sketch(image: Image.Image) -> Image.Image:
    """The strongest edges, in black on white."""
    edges = np.asarray(
        ImageOps.contain(image.convert("L"), (224, 224)).filter(ImageFilter.GaussianBlur(2)), dtype=float
    )
    strength = np.hypot(*np.gradient(edges))
    return Image.fromarray(strength < np.quantile(strength, 0.88)).convert("RGB")


def sketches(standin: StandIn) -> None:
    """A foreign domain whose labels are as right as those of the photos that it was traced from."""
    traced = standin.photos.query("environment == 'Caltech'").sample(300, random_state=0)
    pictures = (sketch(open_photo(standin.tree / path)) for path in traced["path"])
    with with_pictures(standin, traced.assign(environment="sketch"), pictures) as findings:
        photos, results = findings.photos.drop(traced.index), []
        for name, shown in {"given": photos, "withheld": photos.drop(columns="environment")}.items():
            flagged = rules.label(shown, findings, DEFAULTS)["flagged"]
            results.append({"domains": name} | flagged.groupby(photos["environment"]).sum().to_dict())
    table("Photos removed as wrongly labelled, with 300 sketches added", results)


def unclear(standin: StandIn) -> None:
    """No photo of unclear.csv was used in tuning. Its `blind` labels were made without knowing which were removed."""
    reasons = standin.photos[["path"]].join(pd.read_parquet(standin.work.status)["reason"])
    judged = pd.read_csv(HERE / "unclear.csv").merge(reasons).replace({"reason": {"": "kept"}})
    for labelling in ("unclear", "blind"):
        shares = judged.groupby("reason", as_index=False)[labelling].agg(["count", "mean"])
        table(f"Model-labelled as unclear, in the column `{labelling}`", shares)


if __name__ == "__main__":
    functions = duplicates, versions, many, camera, labels, unclear, copies, sketches
    measurements = {function.__name__: function for function in functions}
    for wanted in sys.argv[2:] or ("duplicates", "camera", "labels", "unclear"):
        measurements[wanted](StandIn.open(Path(sys.argv[1])))
