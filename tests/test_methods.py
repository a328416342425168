"""Each method on a small problem where it is known to beat plain training, and what no method may see."""

from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch

from helpers import cli, read, stages
from made_up import benchmark_of, wildlife
from shiftset import Benchmark, ShiftsetError
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.io.kept import Shelf
from shiftset.models import fit, neural
from shiftset.models.contract import Context, Examples, TrainingData
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.methods import LOSSES, Step
from shiftset.models.neural import FineTuned
from shiftset.models.objectives import Batch, Classification
from shiftset.models.probe import Probe, _minimise, fit_probe
from shiftset.models.training import train_and_predict
from shiftset.params import Embed
from shiftset.params.models import METHODS, ClassifierSettings, HeadSettings, ProbeSettings
from shiftset.project import settings
from shiftset.project.compare import with_methods

pytest_plugins = ["small"]


def problem(name, random):
    """Features, labels and environments for training and for the target. Feature 0 is the honest one."""

    def sample(count, agreeing=0.5, offset=0.0, noise=0.8):
        labels = random.integers(2, size=count)
        background = np.where(random.random(count) < agreeing, labels, 1 - labels)
        signs = 2 * np.column_stack([labels, background]) - 1
        return signs + random.normal(size=(count, 2)) * [noise, 0.1] + [offset, 0], labels, background

    if name == "shortcut":
        return sample(600, 0.95), sample(600)
    if name == "unstable shortcut":  # it holds more in one environment than in the other, and fails in the target
        parts = zip(sample(400, 0.98)[:2], sample(400, 0.8)[:2])
        return (*map(np.concatenate, parts), np.repeat([0, 1], 400)), sample(600, 0.1)
    if name == "cue turns to noise":  # as in Chen et al. 2020, on self-training
        source, target = sample(400, 1, noise=0.3), sample(400, noise=0.3)
        source[0][:, 1], target[0][:, 1] = 0.7 * (2 * source[1] - 1), random.normal(0, 0.7, 400)
        return source, target
    return sample(400, noise=0.3), sample(400, offset=1.5, noise=0.3)  # the target's classes lie beside the source's


def examples_of(features, labels, environments):
    return Examples(features, labels, labels, environments, 2 * labels + environments)


def test_labels_count_equally_however_many_photos_and_outputs_each_has():
    labels, outputs = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 2])
    examples = Examples(None, outputs, labels, np.zeros(4, int), labels)
    assert HeadSettings(kind="probe").shares(examples) == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])


def test_a_probe_on_nine_birds_to_one_does_not_call_everything_a_bird():
    def sample(seed):
        labels = np.repeat([1, 0], [900, 100])
        features = (labels - 0.5)[:, None] + np.random.default_rng(seed).normal(size=(1000, 1))
        return examples_of(features, labels, np.zeros(1000, int))

    data = TrainingData(sample(0), sample(1), ["a", "b"], [], [])
    head, _ = fit_probe(data, lambda features: features, HeadSettings(kind="probe"))
    answers = apply_head(head, np.array([[-0.2], [0.2]]))["logits"].argmax(axis=1)
    assert answers.tolist() == [0, 1]  # halfway between the means, where the photos' counts would put it at −2.2


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_draws_each_photo_as_often_as_its_share_asks_to_within_one(seed):
    torch.manual_seed(seed)
    shares = torch.rand(50).softmax(dim=0) if seed else torch.full((50,), 1 / 50)
    drawn = torch.bincount(fit.draw_by_shares(shares), minlength=50)
    assert drawn.sum() == 50
    assert (drawn - 50 * shares).abs().max() < (1 if seed else 1e-4)


def probe_accuracy(method, name):
    (train, (target, truth, _)), (val, _) = (problem(name, np.random.default_rng(seed)) for seed in (0, 1))
    data = TrainingData(examples_of(*train), examples_of(*val), ["a", "b"], [], target)
    chosen = HeadSettings(
        kind="probe", method=method, strengths=[100], method_weights=100 if method == "vrex" else None
    )
    head, _ = fit_probe(data, lambda features: features, chosen)
    return (apply_head(head, target)["logits"].argmax(axis=1) == truth).mean()


class Small(torch.nn.Module):
    """Stands in for a classifier, with points for pixels."""

    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh())
        self.head = torch.nn.Linear(16, 2)

    def forward(self, points):
        return {"features": (features := self.body(points)), "logits": self.head(features)}


def network_accuracy(method, name):
    random = np.random.default_rng(0)
    train, (target, truth, _) = problem(name if name != "new background" else "shortcut", random)
    if name == "new background":  # the source's background gives the label away, and the target has only one
        train[0][:, 1], target[:, 1] = 2 * train[1] - 1, 1
    chosen = ClassifierSettings(
        kind="classifier", method=method, augment=False, learning_rate=0.02, batch_size=200, epochs=40
    )
    examples = examples_of(*train)
    numbers = map(torch.tensor, (examples.targets, examples.environments, examples.groups))
    batch, target = (
        Batch(torch.tensor(train[0]).float(), *numbers, torch.tensor(chosen.shares(examples))),
        torch.tensor(target).float(),
    )
    tensors = fit.Tensors(batch, batch, target if chosen.how.adapts_with else target[:0])
    torch.manual_seed(0)
    weight = {"vrex": 100, "coral": 10}.get(method, chosen.weights_to_try()[0])
    objective = Classification(Small(), 1.0, LOSSES[method](weight, 16, np.bincount(examples.groups)))
    optimizer = torch.optim.Adam(objective.parameters())
    for epoch in range(chosen.epochs):
        fit.run_epoch(objective, optimizer, tensors, chosen, epoch, False)
    return (objective.network(target)["logits"].argmax(dim=1).numpy() == truth).mean()


@pytest.mark.parametrize(
    ("accuracy", "method", "name"),
    [
        *(
            (each, method, "shortcut")
            for each in (probe_accuracy, network_accuracy)
            for method in ("balance", "groupdro")
        ),
        *((each, "vrex", "unstable shortcut") for each in (probe_accuracy, network_accuracy)),
        *((each, "self_training", "cue turns to noise") for each in (probe_accuracy, network_accuracy)),
        (probe_accuracy, "coral", "offset"),
        (network_accuracy, "coral", "new background"),
        (network_accuracy, "dann", "cue turns to noise"),
    ],
)
def test_each_method_beats_plain_training_where_it_should(accuracy, method, name):
    errors, plain_errors = 1 - accuracy(method, name), 1 - accuracy("plain", name)
    assert plain_errors > 0.1
    assert errors < 0.85 * plain_errors


def test_the_formulas_by_hand():
    losses, halves = torch.tensor([1.0, 3.0, 6.0]), torch.tensor([0, 0, 1])
    source, target = torch.tensor([[0.0], [1], [2]]), torch.tensor([[0.0], [4]])
    logits = torch.tensor([[0.9, 0.1], [0.4, 0.6]]).log()
    step = Step(losses, torch.full((3,), 1 / 3), halves, halves, source, target, logits, progress=0.7, pace=0.1)

    def loss(name, weight):
        method = LOSSES[name](weight, 1, np.array([4, 1]))
        method.update(step)
        return method.loss(step).item()

    worst_share = 1 / (1 + np.exp(5 * 0.1 * (2 + 1 / 2 - 6 - 1)))
    assert loss("plain", 0) == pytest.approx(10 / 3)
    assert loss("groupdro", 5) == pytest.approx(2 + 4 * worst_share)
    assert loss("vrex", 5) == pytest.approx(10 / 3 + 5 * 4)
    assert LOSSES["vrex"](5, 1, None).loss(replace(step, progress=0.2)).item() == pytest.approx(10 / 3)
    assert loss("coral", 5) == pytest.approx(10 / 3 + 5 * ((1 - 2) ** 2 + (1 - 8) ** 2))
    assert loss("self_training", 5) == pytest.approx(10 / 3 - 5 * np.log(0.9) / 2)


def test_groupdro_chooses_by_the_worst_group_that_is_not_tiny():
    groups = np.repeat([0, 1, 3], [20, 5, 1])
    losses = -np.log(np.array([0.9, 0.6, 0, 0.01])[groups])
    assert LOSSES["groupdro"].validation_loss(losses, None, groups) == pytest.approx(0.4)


@pytest.mark.parametrize("count", [2, 3])
def test_a_probe_under_a_loss_has_scikit_learns_penalty(count):
    random = np.random.default_rng(0)
    labels = np.arange(90) % count
    train = Labelled(random.normal(size=(90, 4)) + np.eye(4)[labels], labels, np.full(90, 1 / 90))
    start = fit_head(train, train, [0.1])[0]
    expected = fit_head(train, train, [0.3])[0]

    class Tripled(LOSSES["plain"]):
        def loss(self, step):
            return 3 * super().loss(step)

    found = _minimise(Tripled(0, 4, None), start, 0.1, train, examples_of(None, labels, 0 * labels), np.zeros((0, 4)))
    np.testing.assert_allclose(found["weight"], expected["weight"], atol=2e-3)


@dataclass(frozen=True)
class Drawn:
    """Photos whose pixels and features follow from their hash."""

    rows: pd.DataFrame

    def __len__(self):
        return len(self.rows)

    def take(self, positions):
        return Drawn(self.rows.iloc[positions])

    def without_labels(self):
        return Drawn(self.rows[["sha256"]])

    def embeddings(self, record):
        return (
            np.array([list(bytes.fromhex(digest)) for digest in self.rows["sha256"]], np.float32).reshape(-1, 8) / 255
        )

    def pixels(self, size):
        return np.tile((255 * self.embeddings(None)[:, None, None, :3]).astype(np.uint8), (1, size, size, 1))


@pytest.fixture
def train_both(tmp_path, monkeypatch):
    """Trains a network and a probe by a method, as far as it suits them, and returns each one's weights."""
    rows, design = benchmark_of(wildlife(0, orders=2, each=20, environments=4))
    monkeypatch.setattr(
        FineTuned, "build", lambda self, outputs, pretrained, real=FineTuned.build: real(self, outputs, False)
    )
    monkeypatch.setattr(neural, "runner_for", lambda name, network, size, device: Eager(network))
    monkeypatch.setattr(Embedder, "text", lambda self, texts: Drawn(hashed(texts)).embeddings(None))
    encoder = Spec("none", None, "auto", "", family="open_clip")
    numbers = count()

    def train(rows, method, **more):
        shelf = Shelf(tmp_path / str(next(numbers)), tmp_path)
        context = Context(Embed(device="cpu"), checkpoints=shelf, encoders=[encoder])
        models = {}
        if METHODS[method].needs != "text":
            network = {"kind": "classifier", "backbone": "test_resnet", "size": 32, "epochs": 2, "batch_size": 24}
            models["network"] = FineTuned(ClassifierSettings(method=method, **network, **more), context)
        if METHODS[method].on_probes:
            models["probe"] = Probe(ProbeSettings(kind="probe", method=method, strengths=[100], **more), context)
        for model in models.values():
            train_and_predict(model, Drawn(rows), design, "binary", 0)
        return {name: weights_of(model) for name, model in models.items()}

    return rows, train


def hashed(texts):
    return pd.DataFrame({"sha256": [sha256(text.encode()).hexdigest()[:16] for text in texts]})


def weights_of(model):
    """With a network's batch statistics."""
    arrays = model.head() if isinstance(model, Probe) else neural.weights_of(model.network)
    return b"".join(values.tobytes() for values in arrays.values() if values.dtype.kind == "f")


class Eager:
    """In place of a compiled network, which takes a second to make."""

    batch, device = 256, torch.device("cpu")

    def __init__(self, network):
        self.network = network.eval()

    @torch.no_grad()
    def __call__(self, pixels):
        return self.network(pixels)


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.adapts_with == "photos"])
def test_at_a_weight_of_zero_a_method_that_adapts_is_plain_training_to_the_bit(method, train_both):
    rows, train = train_both
    assert train(rows, method, method_weights=0).items() <= train(rows, "plain").items()


@pytest.mark.parametrize("method", METHODS)
def test_no_test_photo_and_no_adapt_label_reaches_a_weight(method, train_both):
    rows, train = train_both

    def weights(rows):
        return list(train(rows, method).values())

    adapt, other_photo = rows["part"] == "adapt", rows["sha256"].str[::-1]
    tested = ~rows["manifest"].isin(["train", "val"]) & ~adapt
    other_tests = rows.assign(sha256=rows["sha256"].mask(tested, other_photo), label=rows["label"].mask(tested, 0))
    other_labels = other_tests.assign(label=other_tests["label"].mask(adapt, 1 - rows["label"]))
    before = weights(rows)
    if METHODS[method].adapts_with == "labels":
        assert weights(other_tests) == before
        assert not set(weights(other_labels)) & set(before)
    else:
        assert weights(pd.concat([other_labels[~adapt], other_labels[adapt][::-1]])) == before
        other_target = rows.assign(sha256=rows["sha256"].mask(adapt, other_photo))
        unmoved = [now == then for now, then in zip(weights(other_target), before)]
        assert set(unmoved) == {METHODS[method].adapts_with is None}


@pytest.mark.slow
def test_one_command_compares_methods_on_the_same_rows_and_in_the_study(small):
    printed = cli("methods", "CLIP", "--method", "Self-Training", "--study", "--set", "study.splits=4", cwd=small.root)
    assert all(printed.count(f"| {name} |") == 2 for name in ("clip", "clip_self_training", "clip_oracle"))
    assert printed.count("| clip_zero_shot ") == 2
    table = pd.read_csv(small.methods).query("manifest == 'da'").set_index("model")
    assert set(table["part"]) == {"test"}
    assert set(table["chosen_by"].dropna()) == {"the strength of least loss on val.csv, as a mean over labels"}
    tested = read(small.manifests / "da.csv").query("part == 'test'").merge(pd.read_parquet(small.scores))
    by_hand = (
        (tested["prediction"] == tested["thing"])
        .groupby([tested["model"], tested["label"]])
        .mean()
        .groupby("model")
        .mean()
    )
    assert table["value"].to_dict() == pytest.approx(by_hand.to_dict())
    assert table["difference"]["clip_oracle"] == pytest.approx(by_hand["clip_oracle"] - by_hand["clip"], abs=1e-6)
    assert "self-training is not shown to help" in (small.study / "findings.md").read_text()
    assert "No model is the plain" not in printed
    assert "No model is the plain training of clip_oracle" in str(
        stages(small, "evaluate", changes={"train.models": "clip_oracle"}) and small.evaluation.read_text()
    )


def test_methods_that_do_not_fit_are_refused(finished):
    for model, methods, message in [("vae", [], "not one"), ("clip", ["corral"], "Did you mean coral")]:
        with pytest.raises(ShiftsetError, match=message):
            with_methods(finished, {}, model, methods, False)
    with pytest.raises(ShiftsetError, match="a probe's are frozen"):
        settings.load(finished.params, {"train.clip.method": "DANN"})
    with pytest.raises(ShiftsetError, match="a model of your own"):
        with_methods(finished, {"train.clip_coral.kind": "vae"}, "clip", [], False)


def test_a_target_that_is_set_on_the_plain_model_reaches_its_methods(finished):
    changes = with_methods(finished, {"train.clip.adapt_on": "da,ood_da"}, "clip", ["coral"], False)
    train = settings.load(finished.params, changes).train
    assert train.baselines(train.models) == {"clip_coral": "clip", "clip_oracle": "clip"}
    assert train.sections["clip_coral"].adapts() == (["da", "ood_da"], False)


def test_without_a_target_only_the_methods_that_need_none_are_run(finished):
    models = with_methods(finished, {}, "clip", [], False, can_adapt=False)["train.models"]
    assert models == ["clip", "clip_balance", "clip_groupdro", "clip_vrex", "clip_dfr", "clip_zero_shot", "clip_blend"]


@pytest.mark.parametrize(
    ("model", "changes", "method", "message"),
    [
        ("dino", {}, "blend", "needs an encoder that reads text"),
        ("resnet", {"train.resnet.backbone": "test_vit"}, "batch_norm", "test_vit has no batch normalisation"),
    ],
)
def test_a_method_that_the_encoder_or_backbone_rules_out_is_left_out(finished, model, changes, method, message):
    assert f"{model}_{method}" not in with_methods(finished, changes, model, [], False)["train.models"]
    with pytest.raises(ShiftsetError, match=message):
        with_methods(finished, changes, model, [method], False)


def test_a_network_is_compared_over_three_seeds_unless_that_is_set(finished):
    assert with_methods(finished, {}, "resnet", ["dfr"], False)["train.seeds"] == 3
    assert with_methods(finished, {"train.seeds": 1}, "resnet", ["dfr"], False)["train.seeds"] == 1
    assert "train.seeds" not in with_methods(finished, {}, "clip", ["dfr"], False)


def test_the_api_gives_a_loop_environments_and_the_unlabelled_part(finished):
    benchmark = Benchmark(finished.root)
    train, da = benchmark.manifest("train"), benchmark.manifest("da")
    items = benchmark.dataset("train", environments=True)
    assert [item[1:] for item in items] == list(zip(train["label"], train["environment"]))
    assert benchmark.dataset("da", part="test").paths == da["path"][da["part"] == "test"].tolist()
    unlabelled = benchmark.unlabelled()
    assert unlabelled.paths != sorted(unlabelled.paths) == da["path"][da["part"] == "adapt"].tolist()
    assert unlabelled[0][1:] == (da["environment"][0],)
    assert not hasattr(unlabelled, "targets")
