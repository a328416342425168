"""A multi-class benchmark over given domains, from `init` to the report, and other teams' models on it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from helpers import TO_MANIFESTS, all_rows, cli, filtered, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.models.contract import Model
from shiftset.models.stored import Card
from shiftset.params.models import MODEL_TYPES, ModelSettings, ModelType
from shiftset.schema.workspace import Workspace

RENAMED = {"songbird": "Song bird", "cat": "toy-cat", "pig": "pig", "frog": "frog", "pigeon": "dove", "rabbit": "7"}


@pytest.fixture(scope="module")
def domains(demo, truth, tmp_path_factory):
    """The demo's drawings as `domain/class/file`, run with no setting but which model to train."""
    folder = tmp_path_factory.mktemp("domains")
    domain = {name: f"domain {number % 4}" for number, name in enumerate(truth["background"].value_counts().index)}
    for row in truth[truth["figure"].isin(RENAMED) & (truth["fault"] == "")].itertuples():
        (place := folder / "photos" / domain[row.background] / RENAMED[row.figure]).mkdir(parents=True, exist_ok=True)
        shutil.copy(demo.root / "synthetic/val" / row.path, place)
    printed = cli("init", "work", "--source", "photos", cwd=folder)
    cli("run", "--set", "train.models=dino", "--set", "study.splits=4", cwd=folder / "work")
    return Workspace(folder / "work"), printed


@pytest.fixture
def work(domains, tmp_path):
    return Workspace(shutil.copytree(domains[0].root, tmp_path / "work"))


def own_predictions(benchmark, seed=0):
    """Probabilities that lean towards the right class, by the column names that the manual asks for."""
    rows, random = benchmark.rows(), np.random.default_rng(seed)
    logits = random.normal(size=(len(rows), 5)) + 1.5 * (np.arange(5) == rows[["label"]].to_numpy())
    columns = [f"probability_{name}" for name in benchmark.design.classes]
    table = pd.DataFrame(softmax(logits, axis=1), columns=columns)
    return rows, table.assign(path=rows["path"], ood_score=random.normal(size=len(rows)) + (rows["label"] < 0))


def test_init_says_what_it_understood_and_the_run_follows_it(domains):
    work, printed = domains
    for phrase in ("class (6)", "4 environments from the source", "split.task is multiclass", "5 classes", "no kind"):
        assert phrase in printed
    rows, design = all_rows(work), Benchmark(work.root).design
    assert sorted([*design.classes, *design.held_out]) == sorted(RENAMED.values())
    assert set(rows["manifest"]) == {"train", "val", "id_test", "da", "near_ood"}
    folders = rows["path"].str.split("/", expand=True)
    assert (rows["environment_name"] == folders[0]).all()
    assert (rows["label"] == folders[1].map(design.labels).fillna(-1)).all()
    assert "5 classes by class" in work.report.read_text()
    assert read(work.effects)[["task", "model", "effect"]].to_numpy().tolist() == [
        ["multiclass", "dino", "surroundings"]
    ]
    assert "cost of new kinds cannot be measured" in (work.study / "findings.md").read_text()


def test_the_built_in_figures_are_scikit_learns(domains):
    work = domains[0]
    rows = Benchmark(work.root).rows().merge(pd.read_parquet(work.scores)).query("manifest == 'da'")
    figures = pd.read_csv(work.classification).set_index("manifest").loc["da"]
    assert figures["accuracy"] == pytest.approx(accuracy_score(rows["class"], rows["prediction"]))
    assert figures["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(rows["class"], rows["prediction"]))
    assert figures["accuracy"] > 0.8


def test_each_form_of_predictions_scores_alike(domains):
    benchmark = Benchmark(domains[0].root)
    rows, table = own_predictions(benchmark)
    labels = table.filter(like="probability").to_numpy().argmax(axis=1)
    names = np.array(benchmark.design.classes)[labels]
    forms = {
        "columns": table,
        "shuffled columns": table[table.columns[::-1]].rename(columns=str.upper),
        "names": table[["path"]].assign(prediction=np.char.upper(names)),
    }
    da = rows["manifest"] == "da"
    figures = benchmark.score(forms, draws=100).classification.query("manifest == 'da'")
    assert figures["balanced_accuracy"].tolist() == pytest.approx(
        [balanced_accuracy_score(rows["label"][da], labels[da])] * 3
    )
    assert figures["calibration_error"].isna().tolist() == [False, False, True]
    for faulty, message in [
        (table.drop(columns=table.columns[0]), "It lacks probability_"),
        (table.assign(**{table.columns[0]: 0.9}), "must sum to 1"),
        (table[["path"]].assign(prediction="frgo"), "no class"),
        (table[["path"]].assign(probability=0.5), "has 5 classes"),
    ]:
        with pytest.raises(ShiftsetError, match=message):
            benchmark.score(faulty)


def test_two_files_get_paired_differences(domains, tmp_path):
    benchmark = Benchmark(domains[0].root)
    rows, table = own_predictions(benchmark)
    table.to_csv(tmp_path / "a.csv", index=False)
    rows[["path"]].assign(prediction=np.array(benchmark.design.classes)[rows["label"]]).to_csv(
        tmp_path / "b.csv", index=False
    )
    assert "differs" in cli("score", "a.csv", "b.csv", "--benchmark", domains[0].root, "--out", "out", cwd=tmp_path)
    row = read(tmp_path / "out/differences.csv").query("manifest == 'da' and metric == 'accuracy'").iloc[0]
    accuracy = pd.read_csv(tmp_path / "out/classification.csv").set_index("name")["accuracy"]["a/da"]
    assert (row["model"], row["other"], row["differs"]) == ("a", "b", 1)
    assert row["low"] < row["difference"] == pytest.approx(accuracy - 1)


def test_filter_names_the_class(domains, tmp_path):
    work = domains[0]
    row = read(work.manifests / "train.csv").iloc[0]
    cli("filter", (work.source_root() / row["path"]).parent, "--out", tmp_path / "out.csv", cwd=work.root)
    rows = pd.read_csv(tmp_path / "out.csv", dtype={"prediction": str})
    assert (rows["prediction"] == str(row["class"])).mean() > 0.9


def test_a_teams_model_joins_by_predictions_or_by_features(work):
    benchmark = Benchmark(work.root)
    rows, table = own_predictions(benchmark)
    spare = table[:1].assign(path="a photo that was removed.jpg")
    pd.concat([table, spare]).query("path not in @benchmark.manifest('train').path").to_csv(
        work.root / "p.csv", index=False
    )
    features = (4 * np.eye(6)[rows["label"]] + np.random.default_rng(0).normal(0, 0.3, (len(rows), 6))).astype(
        np.float32
    )
    np.savez(work.root / "f.npz", path=rows["path"].to_numpy(str), features=features)
    columns = {f"feature_{n}": features[:, n] for n in range(6)}
    columns |= {f"logit_{name}": -features[:, label] for label, name in enumerate(benchmark.design.classes)}
    rows[["path"]].assign(**columns).to_parquet(work.root / "l.parquet")
    changes = {
        "train.answers": {"kind": "predictions", "file": "p.csv"},
        "train.frozen": {"kind": "features", "file": "f.npz"},
        "train.contrary": {"kind": "features", "file": "l.parquet"},
        "train.models": "answers,frozen,contrary",
    }
    stages(work, "train@answers", "train@frozen", "train@contrary", "evaluate", "study", "report", changes=changes)

    accuracy = pd.read_csv(work.classification).query("manifest == 'da'").set_index("model")["balanced_accuracy"]
    scored = benchmark.score(table).classification.set_index("manifest")["balanced_accuracy"]["da"]
    assert accuracy.to_dict() == pytest.approx({"answers": scored, "frozen": 1, "contrary": 0})
    detection = pd.read_csv(work.detection).query("manifest == 'near_ood'").set_index(["model", "detector"])["auroc"]
    pair = rows["manifest"].isin(["id_test", "near_ood"])
    assert detection["answers"].to_dict() == pytest.approx(
        {"ood_score": roc_auc_score(rows["label"][pair] < 0, table["ood_score"][pair])}
    )
    assert detection["frozen", "knn"] == detection["contrary", "mahalanobis"] == 1
    assert set(detection["frozen"].index) - set(detection["contrary"].index) == {"vim", "fdbd"}  # they need the head
    assert "from the predictions in p.csv" in work.report.read_text()
    assert "cannot be run on new photos" in cli(
        "filter", work.source_root(), "--model", work.models / "frozen", cwd=work.root, ok=False
    )

    np.savez(work.root / "f.npz", path=rows["path"].to_numpy(str)[1:], features=features[1:])
    with pytest.raises(ShiftsetError, match=r"1 paths are missing.*of train\.csv"):
        stages(work, "train@frozen", changes=changes)


def test_leaving_one_domain_out_tests_on_all_of_it(work):
    changes = {"split.held_out": [], "split.train_environments": ["domain 0", "domain 1", "domain 3"]}
    stages(work, *TO_MANIFESTS[-2:], "train@dino", "evaluate", changes=changes)
    left_out = {f"domain 2/{path.parent.name}/{path.name}" for path in work.source_root().glob("domain 2/*/*")}
    untested = left_out - set(read(work.manifests / "da.csv")["path"]) - set(read(work.removed)["path"])
    grouped_with_training = sum(Benchmark(work.root).design.left_out.values())
    assert len(untested) <= grouped_with_training < 0.1 * len(left_out)
    assert len(json.loads((work.manifests / "benchmark.json").read_text())["classes"]) == 6
    assert set(read(work.detection)["manifest"]) == {"da"}


class Brightness(Model):
    """The new kind of docs/tasks/extending.md."""

    def fit(self, data, seed):
        self.usual = float(data.train.photos.pixels(64).mean())
        return []

    def predict(self, photos):
        return {"ood_score": abs(photos.pixels(64).mean(axis=(1, 2, 3)) - self.usual)}

    def describe(self):
        return "the distance from the training photos' brightness"

    def save(self, folder, seed):
        return {"usual": self.usual}

    def load(self, folder, seed, state, head):
        self.usual = state["usual"]


def test_a_new_kind_of_model_is_one_class_and_one_line(work, monkeypatch):
    monkeypatch.setitem(MODEL_TYPES, "brightness", ModelType(ModelSettings, f"{__name__}:Brightness"))
    stages(
        work,
        "train@dim",
        "evaluate",
        "study",
        "report",
        changes={"train.dim.kind": "brightness", "train.models": "dim"},
    )
    assert read(work.detection)["name"].tolist() == ["dim/ood_score/da", "dim/ood_score/near_ood"]
    assert read(work.classification).empty
    assert Card.load(work.models / "dim").state["usual"] > 50
    screened = filtered(work.source_root(), work.models / "dim")[0]
    both = pd.read_parquet(work.scores).merge(screened, on="path")
    np.testing.assert_allclose(both["ood_score_x"], both["ood_score_y"])
