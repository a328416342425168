import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from k_means_constrained import KMeansConstrained
from sklearn.metrics import adjusted_mutual_info_score

from helpers import read, stages
from shiftset.cluster.kmeans import constrained_kmeans


def sum_of_squares(points, labels):
    return sum(((points[labels == label] - points[labels == label].mean(axis=0)) ** 2).sum() for label in set(labels))


@settings(max_examples=40)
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
    assert sizes.tolist() == sorted(sizes, reverse=True)


@pytest.mark.parametrize("seed", range(2))
def test_as_good_as_the_librarys_defaults(seed):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(9, 64))
    points = (centres[random.choice(9, 900, p=np.arange(1, 10) / 45)] + random.normal(size=(900, 64))).astype(
        np.float32
    )
    theirs = KMeansConstrained(6, size_min=125, random_state=0).fit_predict(points)
    assert sum_of_squares(points, constrained_kmeans(points, 6, 125, seed)) <= 1.001 * sum_of_squares(points, theirs)


def test_the_demos_environments_are_its_backgrounds(demo, truth):
    rows = read(demo.environments).merge(truth)
    assert adjusted_mutual_info_score(rows["environment"], rows["background"]) > 0.95
    names = rows.groupby("background")["environment_name"].agg(lambda names: names.mode()[0])
    assert names.is_unique
    assert all(word in names[word] for word in ("foliage", "grass", "sky", "underwater", "sand", "snow"))


def test_the_plain_embedding_follows_taxa_more(work, truth):
    stages(work, "cluster", changes={"cluster.features": "embedding"})
    rows = read(work.environments).merge(truth)
    assert adjusted_mutual_info_score(rows["environment"], rows["figure"]) > 0.3


def test_other_scenes_give_other_names_and_embed_no_photo(work):
    scenes = {"green": ["green leaves", "grass"], "blue": ["the sky", "water"], "stone": "bricks, pebbles"}
    assert "0 photos embedded" in stages(work, "embed", "clean", "cluster", changes={"embed.scenes": scenes})
    names = set(read(work.environments)["environment_name"])
    assert len(names) == 10
    assert all(name.startswith(tuple(scenes)) for name in names)
