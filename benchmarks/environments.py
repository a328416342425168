"""Measure environments against the model-made labels in backgrounds.csv, and how little a change moves them.

    python benchmarks/environments.py WORKSPACE [agreement] [names] [steadiness] [domains]

WORKSPACE has been run up to `cluster`, on the stand-in tree for all but `domains`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from shiftset.corpus.environments.clustering import find_environments
from shiftset.corpus.environments.limits import fitted_size, minimum_size
from shiftset.corpus.environments.members import fitting_order
from shiftset.corpus.environments.names import Looks
from shiftset.corpus.environments.scenes import Scenery
from shiftset.params import Cluster
from standin import StandIn, table

LABELS = Path(__file__).parent / "backgrounds.csv"
DRAWS = 10

# A guess at how many of 400 iNaturalist photos of chordates show each background.
WILD_MIX = {"foliage": 124, "ground": 96, "water": 56, "grass": 48, "sky": 32, "underwater": 16}
WILD_MIX |= {"hand": 10, "built": 10, "plain": 4, "snow": 4}


def chordates(standin: StandIn) -> pd.DataFrame:
    """The photos that environments are fitted on, with `background` and `part` where they have a label."""
    photos = standin.photos.join(pd.read_parquet(standin.work.status)["passed"]).query("included and passed")
    return photos.join(pd.read_csv(LABELS, index_col="path"), on="path")


def cluster(standin: StandIn, photos: pd.DataFrame, features: str = "scene", seed: int = 0) -> pd.DataFrame:
    """`photos` with the name of each one's `environment`, and whether it is `typical`."""
    photos, settings = fitting_order(photos), Cluster.model_validate({"size_min": 0.08, "features": features})
    rows = photos.index.to_numpy()
    scenery = Scenery.read(standin.features, rows, pd.read_parquet(standin.work.scenes))
    points = scenery.features() if features == "scene" else standin.features["embedding"][rows]
    size = fitted_size(minimum_size(settings, len(rows)), settings.n_clusters, len(rows))
    found = find_environments(
        points, scenery, Looks(standin.features, rows, np.full(len(rows), "")), settings, size, seed
    )
    return photos.assign(environment=np.array(found.names)[found.labels], typical=found.typical)


def wild_sample(labelled: pd.DataFrame, seed: int) -> pd.DataFrame:
    """About 400 photos in the proportions of `WILD_MIX`. A background with too few photos gives all that it has."""
    shuffled = labelled.sample(frac=1, random_state=seed)
    return pd.concat([shuffled[shuffled["background"] == name].head(count) for name, count in WILD_MIX.items()])


def scores(judged: pd.DataFrame) -> dict[str, float]:
    typical = judged[judged["typical"]]
    return {
        "n": len(judged),
        "typical": judged["typical"].mean(),
        "background, all": adjusted_mutual_info_score(judged["background"], judged["environment"]),
        "background": adjusted_mutual_info_score(typical["background"], typical["environment"]),
        "class": adjusted_mutual_info_score(typical["class"], typical["environment"]),
    }


def agreement(standin: StandIn) -> None:
    photos, results = chordates(standin), []
    for features in ("scene", "embedding"):
        whole = cluster(standin, photos, features)
        for part, labelled in whole.groupby("part"):
            row = {"features": features, "part": part}
            visible = labelled[labelled["background"].isin(list(WILD_MIX))]
            results.append(row | {"photos": "all clustered, a scene visible"} | scores(visible))
            results.append(row | {"photos": "all clustered, every label"} | scores(labelled))
            draws = [scores(cluster(standin, wild_sample(labelled, seed), features)) for seed in range(DRAWS)]
            results.append(row | {"photos": "wild mix, clustered alone"} | pd.DataFrame(draws).mean().to_dict())
    table("AMI of ten environments, on typical photos unless marked", results)


def names(standin: StandIn) -> None:
    results = []
    for name, members in cluster(standin, chordates(standin)).groupby("environment"):
        seen = members.query("typical and part == 'held out'")["background"].value_counts()
        labels = ", ".join(f"{count} {background}" for background, count in seen.items())
        results.append({"name": name, "photos": len(members), "typical": members["typical"].mean(), "labels": labels})
    table("The held-out labels of each environment's typical photos", results)


def steadiness(standin: StandIn) -> None:
    photos, results = chordates(standin), []
    before = cluster(standin, photos)["environment"]
    for deleted in (0, 1, 10, 100):
        for draw in range(1, 4):
            left = photos.drop(photos.sample(deleted, random_state=draw).index)
            after = cluster(standin, left, seed=0 if deleted else draw)["environment"]
            moved = (after != before[after.index]).mean()
            results.append({"deleted": deleted, "moved": moved, "renamed": set(after) != set(before)})
    worst = pd.DataFrame(results).groupby("deleted", as_index=False).max().to_dict("records")
    table("Source photos deleted (none: another seed), worst of three", worst)


def domains(standin: StandIn) -> None:
    """For a source that has had its domain folders taken away, and each file named DOMAIN_NAME in their place."""
    members = pd.read_parquet(standin.work.members).query("kept").join(standin.photos["class"], on="row")
    members["domain"] = members["path"].str.extract(r"([^/_]*)_[^/]*$")[0]
    table("Environments", pd.crosstab(members["environment_name"], members["domain"]).reset_index())
    for name, photos in {"all": members, "typical": members[members["typical"]]}.items():
        ami = {truth: adjusted_mutual_info_score(photos[truth], photos["environment"]) for truth in ("domain", "class")}
        table(f"AMI on {name} photos", [ami])


if __name__ == "__main__":
    measurements = {function.__name__: function for function in (agreement, names, steadiness, domains)}
    with threadpool_limits(1):
        for wanted in sys.argv[2:] or ("agreement", "names", "steadiness"):
            measurements[wanted](StandIn.open(Path(sys.argv[1])))
