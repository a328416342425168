"""Corpora without photos, for the split, the audit and the study."""

import numpy as np
import pandas as pd

from helpers import taxa
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.pins import pinned_kinds
from shiftset.benchmark.split.pool import Pool
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.params import Split
from shiftset.schema.corpus import Corpus, source_links


def photos_of(counts):
    """From (class, order, photos in each environment), with one photo from outside the included taxa."""
    rows = [
        {"class": group, "order": order, "environment": number, "included": True}
        for group, order, each in counts
        for number, count in enumerate(each)
        for _ in range(count)
    ]
    return named(taxa([*rows, {"class": "Insecta", "order": "Odonata", "environment": -1, "included": False}]))


def named(photos):
    hashes = pd.util.hash_array(photos.index.to_numpy())
    return photos.assign(path=[f"{row:05}" for row in photos.index], sha256=[f"{each:016x}" for each in hashes])


def corpus_of(photos, levels=("class", "order"), names=None, scenes=None, distances=None, given=False, links=None):
    photos = photos.reset_index(drop=True)
    photos = photos.assign(**{name: True for name in ("included", "passed", "kept", "typical") if name not in photos})
    photos["basis"] = photos["environment"].where(photos["passed"], -1)
    names = names or [f"place {number}" for number in range(photos["environment"].max() + 1)]
    environments = pd.DataFrame({"name": names, "scene": scenes or names})
    distances = 1 - np.eye(len(names)) if distances is None else distances
    found = source_links(photos.assign(environment=photos["environment"].astype("str")), list(levels))
    return Corpus(photos, list(levels), True, environments, distances, given, found | (links or {}))


def pool_of(corpus, typical_only=False, seed=0, **choices):
    included = corpus.photos[corpus.photos["included"]]
    return Pool(corpus, choose_task(included, corpus.levels, True, Split(**choices), seed), typical_only)


def benchmark_of(corpus, seed=0, **choices):
    """The rows of all manifests, with `row` as the audit wants it, and the design."""
    pool, split = pool_of(corpus, "shortcut" in choices, seed, **choices), Split(**choices)
    dealt = as_benchmark(pool, choose_split(pool, split, seed), "", pinned_kinds(pool, split))
    return dealt.rows.assign(row=dealt.rows.index), dealt.design


def wildlife(seed, orders=8, species=4, each=40, environments=10, liking=0.4):
    """Birds and mammals whose species each favour a few environments. The lower `liking` is, the fewer."""
    random, rows = np.random.default_rng(seed), []
    for group in ("Aves", "Mammalia"):
        for order in range(orders):
            for number in range(species):
                places = random.choice(environments, each, p=random.dirichlet(np.full(environments, liking)))
                names = {
                    "class": group,
                    "order": f"{group}{order}",
                    "family": f"F{number % 2}",
                    "species": f"s{number}",
                }
                rows.append(pd.DataFrame(names | {"environment": places}))
    return corpus_of(named(taxa(pd.concat(rows, ignore_index=True))), ("class", "order", "family", "species"))
