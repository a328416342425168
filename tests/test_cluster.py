from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from k_means_constrained import KMeansConstrained
from PIL import Image
from safetensors.numpy import save_file
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from helpers import picture, read, stages
from shiftset.corpus.environments import fit, kmeans, stage
from shiftset.corpus.environments.clustering import divide, margins, mark_typical
from shiftset.corpus.environments.limits import fitted_size
from shiftset.corpus.environments.names import colour_names
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.vocabulary import NO_SCENE, STYLES, SUBJECTS
from shiftset.io.arrays import unit
from shiftset.io.files import read_json, remove, write_json
from shiftset.io.hashes import hash_files
from shiftset.params import Embed, Params
from shiftset.schema.features import FeatureWriter
from shiftset.schema.workspace import Workspace

# Planted scenes of very unequal size, and photos that show none.
MIX = {"foliage": 330, "ground": 240, "water": 130, "grass": 90, "sky": 50, "hand": 30, NO_SCENE: 130}
WIDTH = 48


@dataclass
class Result:
    members: pd.DataFrame
    clustering: dict
    listed: pd.DataFrame


class Source:
    """What scan, embed and clean would write for made-up photos. Tests change `photos` and `arrays`, then cluster."""

    def __init__(self, folder, mix=MIX, taxonomy=True):
        self.work, random = Workspace(folder), np.random.default_rng(0)
        words, textures = unit(random.normal(size=(2, len(MIX), WIDTH)))
        self.phrases = pd.DataFrame({"scene": list(MIX), "phrase": list(MIX), "vector": list(words.astype("f4"))})
        scene = random.permutation(np.repeat([list(MIX).index(name) for name in mix], list(mix.values())))
        count = len(scene)
        self.photos = pd.DataFrame(
            {"path": [f"{row}.jpg" for row in range(count)], "scene": np.array(list(MIX))[scene]}
        )
        self.photos["sha256"] = [random.bytes(32).hex() for _ in range(count)]
        self.photos[["included", "passed", "kept", "readable"]] = True
        self.photos["class"] = (np.arange(count) % 7).astype(str)
        self.taxonomy = taxonomy
        self.styles = unit(np.random.default_rng(1).normal(size=(len(STYLES), WIDTH))).astype("f4")

        def noisy(vectors):
            return unit(vectors[scene] + 0.15 * random.normal(size=(count, WIDTH))).astype(np.float32)

        textures[-1] = 0
        self.arrays = {"embedding": noisy(words), "surround": noisy(words), "texture": noisy(textures)}
        self.arrays["area"] = np.full(count, 0.3, dtype=np.float32)
        self.arrays["pixels"] = random.integers(256, size=(count, 64, 64, 3), dtype=np.uint8)

    def select(self, rows):
        self.photos = self.photos.iloc[rows].reset_index(drop=True)
        self.arrays = {field: values[rows] for field, values in self.arrays.items()}

    def cluster(self, **cluster):
        work, photos = self.work, self.photos
        remove(work.data)
        remove(work.scratch)
        for folder in (work.photos.parent, work.status.parent, work.manifests):
            folder.mkdir(parents=True)
        photos.drop(columns=["passed", "kept", "readable", "scene"]).to_parquet(work.photos)
        photos[["passed", "kept"]].to_parquet(work.status)
        writer = FeatureWriter(work.features, photos["sha256"])
        writer.add(list(photos["sha256"]), self.arrays)
        writer.finish(dict.fromkeys(photos["sha256"][~photos["readable"]], "broken"))
        self.phrases.to_parquet(work.scenes)
        save_file({"styles": np.repeat(self.styles, len(SUBJECTS), axis=0)}, work.prompts)
        write_json(
            work.source, {"root": "", "layout": "", "include": "", "levels": ["class"], "taxonomy": self.taxonomy}
        )
        stage.run(work, work, Params.model_validate({"cluster": {"size_min": 0.08} | cluster}))
        members = pd.read_parquet(work.members).merge(photos[["path", "scene"]]).set_index("path")
        return Result(members, read_json(work.clustering), read(work.environments))


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path)


def constrained_kmeans(points, count, size_min, seed):
    return kmeans.assign(points, kmeans.search(points, count, size_min, seed)[0], size_min)


def sum_of_squares(points, labels):
    return sum(((points[labels == label] - points[labels == label].mean(axis=0)) ** 2).sum() for label in set(labels))


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.integers(2, 8),
    st.integers(1, 20),
    st.integers(0, 30),
    st.sampled_from([1, 3, 60]),
    st.booleans(),
)
def test_limits_are_always_met(seed, count, size_min, spare, width, repeated):
    points = np.random.default_rng(seed).normal(size=(count * size_min + spare, width)).astype(np.float32)
    sizes = np.bincount(constrained_kmeans(points.round() * (seed % 2) if repeated else points, count, size_min, seed))
    assert len(sizes) == count
    assert sizes.min() >= size_min


@pytest.mark.parametrize("seed", range(2))
def test_as_good_as_the_librarys_defaults(seed):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(9, 64))
    points = (centres[random.choice(9, 900, p=np.arange(1, 10) / 45)] + random.normal(size=(900, 64))).astype(
        np.float32
    )
    theirs = KMeansConstrained(6, size_min=125, random_state=0).fit_predict(points)
    assert sum_of_squares(points, constrained_kmeans(points, 6, 125, seed)) <= 1.001 * sum_of_squares(points, theirs)


def test_headroom_shrinks_to_the_room_that_there_is():
    assert [fitted_size(2000, 10, photos) for photos in (24_000, 20_500, 20_000)] == [2144, 2050, 2000]


def test_a_rare_scene_gets_an_environment_only_while_there_is_room():
    sizes = np.array([400, 250, 100, 40, 10])
    assert divide(sizes, np.tile(sizes[:, None], 5), size=160, photos=1000).tolist() == [2, 1, 1, 1, 0]
    assert divide(sizes, np.tile(sizes[:, None], 4), size=240, photos=1000).tolist() == [2, 1, 1, 0, 0]


def test_a_spare_environment_goes_to_the_most_varied_scene_that_can_fill_it():
    sizes, gains = np.array([400, 250, 40]), np.tile([[1], [5], [9]], 4)
    assert divide(sizes, gains, size=100, photos=1000).tolist() == [1, 2, 1]
    assert divide(sizes, gains, size=240, photos=1000).tolist() == [2, 1, 1]


def test_margins_by_hand():
    """Centres at 0, 1 and 10 on a line, of which the first two are one scene."""
    centres, points, labels = np.array([0, 1, 10]), np.array([10, 5, 0.9, 5.5, 1]), np.array([2, 0, 0, 2, 2])
    found = margins((points[:, None] - centres) ** 2, (centres[:, None] - centres) ** 2, labels, np.array([0, 0, 1]))
    assert found == pytest.approx([1, 0, 0.82, 0, -1])


def test_fillers_are_never_typical_however_many_there_are():
    margin = np.linspace(-1, 1, 100)
    assert (mark_typical(margin, np.zeros(100, dtype=int), slice(None)) == (margin > 0)).all()


def test_colour_names():
    colours = [
        (250, 250, 250),
        (10, 10, 20),
        (120, 120, 125),
        (60, 140, 50),
        (90, 150, 230),
        (140, 100, 60),
        (200, 9, 20),
    ]
    assert list(colour_names(np.array(colours))) == ["white", "black", "grey", "green", "blue", "brown", "red"]


@pytest.mark.parametrize("size_min", [0.08, 0])
def test_typical_photos_show_the_scene_that_names_their_environment(source, size_min):
    result = source.cluster(size_min=size_min)
    names, scenes = result.clustering["names"], result.clustering["scenes"]
    assert names == sorted(set(names))
    assert set(scenes) == set(MIX) - {NO_SCENE}
    assert all(name.startswith(scene) for name, scene in zip(names, scenes))
    typical = result.members.query("typical")
    assert len(typical) >= 0.77 * len(result.members)
    fits = typical["scene"] == np.array(scenes)[typical["environment"]]
    assert fits.mean() > 0.95
    assert fits.groupby(typical["environment"]).mean().min() > 0.6


@pytest.mark.parametrize("cluster", [{"n_clusters": 3, "size_min": 0.25}, {"features": "embedding"}, {"size_min": 0.1}])
def test_other_settings_meet_their_limits(source, cluster):
    result = source.cluster(**cluster)
    sizes = result.listed["environment"].value_counts()
    assert len(sizes) == len(set(result.clustering["names"])) == cluster.get("n_clusters", 10)
    assert sizes.min() >= result.clustering["size_min"]
    assert len(set(result.clustering["scenes"])) >= 3


@pytest.mark.parametrize("count", [10, 23])
@pytest.mark.parametrize("alike", [False, True])
def test_a_handful_of_photos(source, count, alike):
    source.select(np.arange(count))
    if alike:
        source.arrays = {field: values[[0] * count] for field, values in source.arrays.items()}
    assert source.cluster().listed["environment_name"].nunique() == 10


def test_photos_of_no_scene_get_no_scenes_name(tmp_path):
    clustering = Source(tmp_path, {NO_SCENE: 400}).cluster().clustering
    assert all(name.startswith("mixed") for name in clustering["names"])
    assert len(set(clustering["scenes"])) > 3


def test_groups_that_have_no_scene_in_common_are_mixed_and_stay_apart(tmp_path):
    source = Source(tmp_path, dict.fromkeys(list(MIX)[:6], 100))
    kinds = np.random.default_rng(1).normal(size=(5, WIDTH))
    words = np.stack(source.phrases["vector"])
    kinds -= kinds @ np.linalg.pinv(words) @ words  # so that a kind says nothing about the scene
    source.arrays["embedding"] = unit(kinds[np.arange(600) % 5]).astype(np.float32)
    clustering = source.cluster(features="embedding", n_clusters=5).clustering
    assert clustering["names"] == clustering["scenes"] == [f"mixed ({number})" for number in range(1, 6)]


def in_styles(source, styles):
    """Give each photo one of the styles, and a class that shows three times as strongly."""
    random, count = np.random.default_rng(2), len(source.photos)
    style = random.choice([list(STYLES).index(name) for name in styles], count)
    classes = random.normal(size=(7, WIDTH))
    classes -= classes @ np.linalg.pinv(source.styles) @ source.styles  # so that a class says nothing about the style
    signal = source.styles[style] + 3 * unit(classes)[source.photos["class"].astype(int)]
    source.arrays["embedding"] = unit(signal + 0.1 * random.normal(size=(count, WIDTH))).astype("f4")
    return np.array(list(STYLES))[style]


@pytest.mark.parametrize(
    "styles", [["cartoons", "paintings", "photos", "sketches"], ["clip art", "diagrams", "photos"]]
)
def test_pictures_that_are_not_of_nature_go_by_appearance_and_not_by_class(tmp_path, styles):
    source = Source(tmp_path, taxonomy=False)
    truth, result = in_styles(source, styles), source.cluster()
    assert result.clustering["features"] == "appearance"
    assert result.clustering["names"] == result.clustering["scenes"] == styles
    assert (result.members["environment_name"] == truth).mean() > 0.99
    assert adjusted_mutual_info_score(result.members["environment"], source.photos["class"]) < 0.02
    assert len(source.cluster(features="appearance", n_clusters=5).clustering["names"]) == 5


@pytest.mark.parametrize(("taxonomy", "styles"), [(False, ["photos"]), (True, ["cartoons", "sketches"])])
def test_photos_of_the_outdoors_and_any_taxonomy_keep_their_ten_scenes(tmp_path, taxonomy, styles):
    source = Source(tmp_path, taxonomy=taxonomy)
    in_styles(source, styles)
    clustering = source.cluster().clustering
    assert (clustering["features"], len(clustering["names"])) == ("scene", 10)


def test_a_scene_that_the_judge_puts_just_behind_foliage_still_names_its_environment(source):
    words = np.stack(source.phrases["vector"])
    for field in ("embedding", "surround"):
        source.arrays[field][source.photos["scene"] == "water"] += 0.8 * words[0]
    assert "water" in source.cluster().clustering["scenes"]


def test_a_source_of_one_scene_has_no_other(tmp_path):
    clustering = Source(tmp_path, {"water": 400}).cluster().clustering
    assert all(name.startswith("water") for name in clustering["names"])
    assert set(clustering["scenes"]) == {"water"}


def test_blurred_plants_are_called_so_and_count_as_foliage(source):
    assert not any("blurred" in name for name in source.cluster().clustering["names"])
    source.arrays["pixels"][source.photos["scene"] == "grass"] = (70, 140, 60)
    clustering = source.cluster().clustering
    assert dict(zip(clustering["names"], clustering["scenes"]))["blurred green background"] == "foliage"


@pytest.mark.parametrize(
    ("field", "value", "name"), [("pixels", 255, "plain white background"), ("area", 0.9, "close-ups")]
)
def test_without_a_scene_the_name_says_what_the_photos_share(tmp_path, field, value, name):
    source = Source(tmp_path, {NO_SCENE: 200})
    source.arrays[field][:] = value
    clustering = source.cluster().clustering
    assert all(each.startswith(name) for each in clustering["names"])
    assert len(set(clustering["scenes"])) == 1


@pytest.mark.parametrize("review", ["at random", "from the smallest", "keeps"])
def test_a_small_review_stays_small(source, review):
    source.photos.loc[:29, ["passed", "kept"]] = False
    before = source.cluster()
    pool = before.members[before.members["kept"] != (review == "keeps")]
    if review == "from the smallest":
        pool = pool[pool["environment"] == pool["environment"].value_counts().idxmin()]
    reviewed = pool.sample(10, random_state=0).index
    source.photos.loc[source.photos["path"].isin(reviewed), "kept"] = review == "keeps"
    after = source.cluster()

    assert after.clustering == before.clustering
    assert after.members["basis"].equals(before.members["basis"])
    assert after.members[["environment", "typical"]].equals(before.members[["environment", "typical"]])


def test_the_minimum_size_does_not_bind_a_review(source):
    before = source.cluster()
    smallest = before.members[before.members["environment"] == before.members["environment"].value_counts().idxmin()]
    source.photos.loc[source.photos["path"].isin(smallest.index[5:]), "kept"] = False
    after = source.cluster()
    assert after.listed["environment"].value_counts().min() == 5
    assert after.members["environment"].equals(before.members["environment"])


def test_who_is_listed(source):
    source.photos.loc[0, "included"] = False
    source.photos.loc[1, ["readable", "passed", "kept"]] = False
    source.photos.loc[2, ["passed", "kept"]] = False
    source.photos.loc[3, "passed"] = False
    source.photos.loc[4, "kept"] = False
    result = source.cluster()
    assert result.members["row"].tolist() == list(range(2, 1000))
    assert (result.members["basis"][:3] >= 0).tolist() == [False, False, True]
    assert result.listed["path"][:2].tolist() == ["3.jpg", "5.jpg"]
    assert list(result.listed) == ["path", "environment", "environment_name", "typical"]
    assert set(result.listed["typical"].astype(str)) == {"0", "1"}


def test_row_order_threads_and_removed_photos_change_nothing(source, monkeypatch):
    source.photos.loc[:29, ["passed", "kept"]] = False
    with threadpool_limits(4):
        before = source.cluster()
    source.select(np.random.default_rng(0).permutation(np.arange(20, 1000)))
    monkeypatch.setattr(kmeans, "cores", lambda: 1)
    with threadpool_limits(1):
        after = source.cluster()
    columns = ["environment", "environment_name", "basis", "typical"]
    assert after.members[columns].equals(before.members.loc[after.members.index, columns])


def test_deleting_a_few_source_photos_changes_no_scene(source):
    before = source.cluster()
    source.select(np.arange(5, 1000))
    after = source.cluster()
    assert after.clustering["scenes"] == before.clustering["scenes"]
    scenes, typical = np.array(after.clustering["scenes"]), after.members.query("typical")
    assert (scenes[typical["environment"]] != scenes[before.members["environment"][typical.index]]).mean() < 0.01


def test_given_environments_keep_their_numbers_when_one_is_emptied(source):
    source.photos["environment"] = np.where(source.photos.index < 5, "attic", source.photos["scene"])
    source.photos.loc[:4, ["passed", "kept"]] = False
    result = source.cluster()
    assert result.clustering["names"] == result.clustering["scenes"] == ["attic", *sorted(MIX)]
    assert result.listed.groupby("environment_name")["environment"].first().tolist() == list(range(1, 8))
    assert result.members["typical"].all()


@pytest.mark.slow
def test_pictures_of_noise_get_no_scenes_name_from_the_real_clip(tmp_path):
    random, files = np.random.default_rng(0), [str(tmp_path / f"{number}.png") for number in range(40)]
    for number, file in enumerate(files):
        static = Image.fromarray(random.integers(256, size=(224, 224, 3), dtype=np.uint8))
        (static if number % 2 else picture(number)).save(file)
    embedder, hashes = Embedder(Embed()), hash_files(files)
    source = Source(tmp_path / "work", {NO_SCENE: len(files)})
    source.arrays, source.phrases = embedder.collect(dict(zip(hashes, files)), hashes)[0], embedder.scenes()
    source.styles = np.zeros((len(STYLES), 512), "f4")
    assert all(name.startswith("mixed") for name in source.cluster(n_clusters=4).clustering["names"])


def test_the_demos_environments_are_its_backgrounds(demo, truth):
    rows = read(demo.environments).merge(truth)
    assert adjusted_mutual_info_score(rows["environment"], rows["background"]) > 0.95
    names = rows.groupby("background")["environment_name"].agg(lambda names: names.mode()[0])
    assert names.is_unique
    assert all(word in names[word] for word in ("foliage", "grass", "sky", "underwater", "sand", "snow"))


def test_the_plain_embedding_follows_taxa_more(work, truth):
    def follows(what):
        rows = read(work.environments).merge(truth)
        return adjusted_mutual_info_score(rows["environment"], rows[what])

    by_scene = {what: follows(what) for what in ("figure", "background")}
    stages(work, "cluster", changes={"cluster.features": "embedding"})
    assert follows("figure") > by_scene["figure"] + 0.2
    assert follows("background") < by_scene["background"]


def test_a_review_reuses_the_fit_and_gives_the_bytes_of_a_new_one(work, monkeypatch):
    fits, fit_environments = [], fit.fit_environments
    monkeypatch.setattr(fit, "fit_environments", lambda *given: fits.append(1) or fit_environments(*given))

    def clustered(**changes):
        fits.clear()
        stages(work, "clean", "cluster", changes=changes)
        return len(fits), [path.read_bytes() for path in (work.members, work.clustering, work.environments)]

    clustered()
    work.review.write_text(f"path,decision\n{read(work.environments)['path'][0]},drop\n")
    count, reused = clustered()
    remove(work.shelf("cluster").folder)
    assert (count, clustered()) == (0, (1, reused))
    assert clustered(seed=1)[0] == 1
    assert clustered(**{"seed": 1, "clean.unclear_fraction": 0})[0] == 1


@pytest.mark.slow
def test_other_scenes_give_other_names_and_embed_no_photo(work):
    scenes = {"green": ["green leaves", "grass"], "blue": ["the sky", "water"], "stone": "bricks, pebbles"}
    assert "0 photos embedded" in stages(work, "embed", "clean", "cluster", changes={"embed.scenes": scenes})
    names = set(read(work.environments)["environment_name"])
    assert len(names) == 10
    assert all(any(name.startswith(scene) for name in names) for scene in scenes)
