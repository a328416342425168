"""Measure environments and cleaning against model-made labels and planted truths.

    python benchmarks/quality.py WORKSPACE [environments] [labels] [duplicates] [unclear]

WORKSPACE has been run up to `embed` on the stand-in tree, and `visibility/` lies beside that tree.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from shiftset.clean import rules
from shiftset.clean.visibility import unclear_scores
from shiftset.cluster.kmeans import constrained_kmeans
from shiftset.cluster.scene import Scenery
from shiftset.core.images import open_photo
from shiftset.core.params import Clean
from standin import StandIn, embed_files, table

HERE = Path(__file__).parent


def evidence_of(standin: StandIn, more: dict | None = None) -> rules.Evidence:
    fields = [standin.features[name] for name in ("embedding", "area", "pixels")]
    if more:
        fields = [np.concatenate([old, more[name]]) for old, name in zip(fields, ("embedding", "area", "pixels"))]
    return rules.Evidence(*fields, load_file(standin.work.prompts))


def environments(standin: StandIn) -> None:
    photos = standin.photos.reset_index().merge(pd.read_csv(HERE / "backgrounds.csv"), how="left").query("included")
    phrases, labelled = pd.read_parquet(standin.work.scenes), photos.dropna(subset="background")
    results = []
    for name, pool, judged in [
        ("all chordates clustered", photos, labelled),
        ("labelled photos clustered alone", labelled, labelled),
        ("the same, without snow and plain", wild := labelled[~labelled["background"].isin(["snow", "plain"])], wild),
    ]:
        rows = pool["index"].to_numpy()
        options = {"scene": Scenery.read(standin.features, rows, phrases).features()}
        for kind, points in (options | {"embedding": standin.features["embedding"][rows]}).items():
            found = [pd.Series(constrained_kmeans(points, 10, int(0.08 * len(rows)), s), pool.index) for s in range(5)]
            scores = {
                column: [adjusted_mutual_info_score(judged[column], labels[judged.index]) for labels in found]
                for column in ("background", "class")
            }
            results.append(
                {"photos": name, "n": len(judged), "features": kind}
                | {column: np.mean(values) for column, values in scores.items()}
                | {"worst seed": min(scores["background"])}
            )
    table("AMI of ten environments, mean of five seeds", results)


def labels(standin: StandIn) -> None:
    from cleanlab.filter import find_label_issues

    evidence, results = evidence_of(standin), []
    clean = standin.photos.query("included")
    classes = sorted(clean["class"].unique())
    for seed in range(5):
        random, photos = np.random.default_rng(seed), standin.photos.copy()
        for row in (planted := random.choice(clean.index, len(clean) // 50, replace=False)):
            photos.loc[row, "class"] = random.choice([name for name in classes if name != clean["class"][row]])
        given = pd.factorize(photos["class"][clean.index])[0]
        probe = LogisticRegression(C=10, max_iter=300)
        probabilities = cross_val_predict(probe, evidence.embedding[clean.index], given, cv=5, method="predict_proba")
        ours = rules.label(photos, evidence, Clean())["flagged"][clean.index].to_numpy()
        for tool, flagged in {"shiftset": ours, "cleanlab": find_label_issues(given, probabilities, n_jobs=1)}.items():
            hits = np.isin(clean.index[flagged], planted).sum()
            results.append({"tool": tool, "recall": hits / len(planted), "precision": hits / flagged.sum()})
    table("2% wrong classes, mean of five seeds", pd.DataFrame(results).groupby("tool", as_index=False).mean())

    results = []
    for taxon in ("Elasmobranchii", "Gastropoda", "Asteroidea"):
        rare = standin.photos[standin.photos["class"] == taxon].sample(20, random_state=0).assign(included=True)
        photos = pd.concat([standin.photos[standin.photos["class"] != taxon], rare])
        results.append(
            {"class": taxon, "kept": 20 - rules.label(photos, evidence, Clean())["flagged"][rare.index].sum()}
        )
    table("A rare class of 20 photos", results)


def _crop(image: Image.Image, *sides: float) -> Image.Image:
    left, top, right, bottom = (round(side * size) for side, size in zip(sides, image.size * 2))
    return image.crop((left, top, image.width - right, image.height - bottom))


EDITS = {
    "re-encoded at quality 40": lambda image: image,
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
    random, each, specks = np.random.default_rng(0), 150, 150
    originals = standin.photos.drop_duplicates("sha256").sample(each * len(EDITS), random_state=0)
    edits = np.repeat(list(EDITS), each)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.jpg") for number in range(len(originals) + specks)]
        for file, path, edit in zip(files, originals["path"], edits):
            EDITS[edit](open_photo(standin.tree / path)).save(file, quality=40 if "quality" in edit else 85)
        for file in files[len(originals) :]:
            speck(random).save(file, quality=90)
        evidence = evidence_of(standin, embed_files(files))
    names = [f"planted/{file.name}" for file in files]
    added = pd.concat([originals, originals.iloc[[0] * specks]]).assign(path=names, sha256=names)
    photos = pd.concat([standin.photos, added], ignore_index=True)
    flagged = rules.duplicate(photos, evidence, Clean())["flagged"].reindex(photos.index, fill_value=False)
    planted = pd.DataFrame({"copy": [*edits, *["different specks in a sky"] * specks]})
    planted["removed"] = flagged[len(standin.photos) :].to_numpy()
    table(f"Planted copies, {each} of each", planted.groupby("copy", sort=False, as_index=False).mean())
    print(f"All copies: {planted['removed'][: len(originals)].mean():.3f}")


def far_away(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The photo at a tenth of the width, blended into an enlarged corner of itself."""
    scene, small = _crop(image, 0, 0, 0.72, 0.72).resize((400, 300)), ImageOps.contain(image, (36, 36))
    mask = Image.new("L", small.size)
    ImageDraw.Draw(mask).ellipse((2, 2, small.width - 3, small.height - 3), fill=255)
    scene.paste(small, tuple(random.integers([120, 80], [250, 190])), mask.filter(ImageFilter.GaussianBlur(2)))
    return scene


def unclear(standin: StandIn) -> None:
    prompts, random = load_file(standin.work.prompts), np.random.default_rng(1)
    visibility = sorted((standin.tree.parent / "visibility").glob("*/*/*.jpg"))
    wild = (
        pd.read_csv(HERE / "backgrounds.csv").query("background not in ['plain', 'hand']").sample(150, random_state=1)
    )
    near = [standin.tree / path for path in wild["path"]]
    with tempfile.TemporaryDirectory() as folder:
        far = [Path(folder, f"{number}.jpg") for number in range(len(near))]
        for source, file in zip(near, far):
            far_away(open_photo(source), random).save(file, quality=90)
        sets = {
            "camouflaged or clear": (embed_files(visibility), ["camouflaged" in file.parts for file in visibility]),
            "composed far away, or not": (embed_files(far + near), [True] * len(far) + [False] * len(near)),
        }
    results = []
    for name, (arrays, truth) in sets.items():
        embeddings = arrays["embedding"]
        baseline = (embeddings @ prompts["scenery"].T).max(axis=1) - (embeddings @ prompts["animals"].T).max(axis=1)
        ours = unclear_scores(embeddings, arrays["area"], prompts)
        results.append(
            {"photos": name, "shiftset": roc_auc_score(truth, ours), "prompts alone": roc_auc_score(truth, baseline)}
        )
    table("AUROC for unclear animals", results)
    removed = pd.read_csv(standin.work.removed).query("reason == 'unclear'").merge(pd.read_csv(HERE / "unclear.csv"))
    print(f"Of {len(removed)} removed photos with a model-made label, {removed['unclear'].mean():.0%} are unclear.")


if __name__ == "__main__":
    measurements = {function.__name__: function for function in (environments, labels, duplicates, unclear)}
    for wanted in sys.argv[2:] or measurements:
        measurements[wanted](StandIn.open(Path(sys.argv[1])))
