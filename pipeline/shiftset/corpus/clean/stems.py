"""File names that may be those of one photo's versions. They only propose pairs: the content decides.

Augmenters keep a name whole and add words before or after it, as in `x_jpg.rf.HASH.jpg`, `aug_0_x.jpg` or `x (1).jpg`.
So a *stem* is a run of words at either end of a name that a few other names have there too.
"""

import re
from collections import Counter
from pathlib import PurePosixPath

import pandas as pd

MOST_NAMES = 100  # words that more names share, such as `IMG` or `aug3`, say nothing about a photo
REACH = 3  # later names in sorted order that each is paired with, which chains a stem's names together


def namesakes(paths: pd.Series) -> pd.DataFrame:
    """Pairs `a` < `b` from the index of `paths`, whose file names share a stem."""
    names = [tuple(re.findall(r"[^\W_]+", PurePosixPath(path).stem.lower())) for path in paths.tolist()]
    rows = paths.index.tolist()
    pairs = _sharing_a_start(names, rows) | _sharing_a_start([words[::-1] for words in names], rows)
    return pd.DataFrame(sorted(pairs), columns=["a", "b"], dtype=int)


def _sharing_a_start(names: list[tuple[str, ...]], rows: list[int]) -> set[tuple[int, int]]:
    counts = Counter(words[:length] for words in names for length in range(1, len(words) + 1))
    stemmed = []
    for words, row in zip(names, rows):
        starts = (words[:length] for length in range(1, len(words) + 1))
        if stem := next((start for start in starts if 1 < counts[start] <= MOST_NAMES), None):
            stemmed.append((stem, words, row))
    stemmed.sort()
    return {
        (min(row, other_row), max(row, other_row))
        for place, (stem, _, row) in enumerate(stemmed)
        for other_stem, _, other_row in stemmed[place + 1 : place + 1 + REACH]
        if stem == other_stem
    }
