"""Which side of training each photo is tied to by earlier versions, and the ledger that hands this on.

Cleaning finds the relatives among the photos that are in the source. A photo that has left it is known by its path
and a fingerprint of its picture. The ledger is handed on, so it holds nothing of dates, field workers or the source's
own ids: a hash of such a value is soon guessed.
"""

import numpy as np
import pandas as pd

from shiftset.benchmark.split.deal import Deal
from shiftset.benchmark.split.pool import Place, Pool
from shiftset.schema.corpus import Corpus
from shiftset.schema.earlier import LEDGER, NEAR, Earlier, with_sides

FREQUENCIES = 16  # along each side of a picture; a fingerprint has the sign of each pair
MOST_DIFFERING = 40  # of its 256 bits. Saving and resizing flip a few, and other pictures differ in about half.
AT_ONCE = 1024  # photos


def fingerprints_of(pixels: np.ndarray) -> pd.Series:
    """From (photos, side, side, 3), what each is recognised by once it has left the source; "" if it is unreadable."""
    prints = [text for at in range(0, len(pixels), AT_ONCE) for text in _fingerprints(pixels[at : at + AT_ONCE])]
    return pd.Series(prints, dtype="str")


def recall(earlier: Earlier, corpus: Corpus, fingerprints: pd.Series) -> pd.DataFrame:
    """`Earlier.records_of` the corpus's photos, where NEAR now covers all that each belongs together with."""
    photos = corpus.photos
    records = earlier.records_of(photos)
    gone = earlier.gone_from(photos)
    gone = gone[gone[NEAR].any(axis=1)]
    new = photos[~records["known"]]
    ties = [
        records[NEAR],
        _sides_by_key("g" + photos["sha256"].str[:16], earlier.photos["group"], earlier.photos),
        _sides_by_key(new["path"], gone["path"], gone),
        _sides_by_picture(fingerprints[new.index], gone),
    ]
    sides = pd.concat(ties).astype(bool)
    return records.assign(**_of_whole_groups(sides, corpus))


def ledger_of(
    pool: Pool, dealt: Deal, rows: pd.DataFrame, fingerprints: pd.Series, earlier: Earlier | None = None
) -> pd.DataFrame:
    """A row for each file of the source, and for each that an earlier version had. `rows` are the manifests'."""
    corpus = pool.corpus
    photos = corpus.photos
    ledger = recall(earlier, corpus, fingerprints) if earlier else pd.DataFrame(LEDGER, photos.index)
    placed = ["manifest", "part", "borrowed"]
    ledger.loc[rows.index, placed] = rows[placed]
    has_environment = photos["environment"] >= 0
    ledger = ledger.assign(
        path=photos["path"],
        sha256=photos["sha256"],
        environment=photos["environment"].where(has_environment, ledger["environment"]),
        typical=photos["typical"].where(has_environment, ledger["typical"]),
        spare=pool.kept & np.isin(dealt.place, [Place.TOGETHER, Place.SURPLUS]),
        fingerprint=fingerprints,
        **_of_whole_groups(pd.concat([ledger[NEAR], with_sides(rows)[NEAR]]), corpus),
    )
    listed_first = pd.concat([ledger.loc[rows.index].sort_values("path"), ledger.sort_values("path")])
    files = listed_first[listed_first["sha256"] != ""].drop_duplicates("sha256")
    return pd.concat([files, earlier.gone_from(photos)]) if earlier else files


def _of_whole_groups(sides: pd.DataFrame, corpus: Corpus) -> dict[str, np.ndarray]:
    """For each of NEAR and each photo, whether any of its group has it. `sides` is indexed by rows of the corpus."""
    return {side: np.isin(corpus.groups, corpus.groups[sides.index[sides[side]].astype(int)]) for side in NEAR}


def _sides_by_key(keys: pd.Series, old_keys: pd.Series, old: pd.DataFrame) -> pd.DataFrame:
    """The sides of the old photos that share each of `keys`. Both series are indexed by their photos' rows."""
    old_keys = old_keys.dropna()
    by_key = old.loc[old_keys.index, NEAR].groupby(old_keys.to_numpy(object)).any()
    shared = keys[keys.isin(by_key.index)]
    return by_key.loc[shared].set_axis(shared.index)


def _sides_by_picture(fingerprints: pd.Series, gone: pd.DataFrame) -> pd.DataFrame:
    """The sides of each gone photo, for the one new photo that is most like it, if that is alike enough to be a copy.

    Cleaning ties any further copies to that one. To take all that are alike would take a fixed camera's every frame.
    """
    fingerprints = fingerprints[fingerprints != ""]
    gone = gone[gone["fingerprint"] != ""]
    found = [gone[NEAR][:0]]
    if fingerprints.empty:
        return found[0]
    new = _signs(fingerprints)  # (new photos, bits)
    mirror = np.tile([1, -1], FREQUENCIES**2 // 2).astype(np.float32)  # mirroring negates the odd frequencies across
    for start in range(0, len(gone), AT_ONCE):
        batch = gone[start : start + AT_ONCE]
        old = _signs(batch["fingerprint"])
        differing = (FREQUENCIES**2 - np.maximum(old @ new.T, (old * mirror) @ new.T)) / 2
        nearest = fingerprints.index[differing.argmin(axis=1)]
        found.append(batch[NEAR].set_axis(nearest)[differing.min(axis=1) <= MOST_DIFFERING])
    return pd.concat(found)


def _fingerprints(pixels: np.ndarray) -> list[str]:
    """The signs of the lowest frequencies of a cosine transform. All sums are whole, so every machine gets the same."""
    side = pixels.shape[1]
    waves = np.round(1024 * np.cos(np.pi * np.outer(np.arange(FREQUENCIES), np.arange(side) + 0.5) / side))
    grey = pixels[..., 0].astype(np.float64) + pixels[..., 1] + pixels[..., 2]
    signs = (waves @ grey @ waves.T > 0).reshape(len(pixels), -1)
    return [f"f{bits.tobytes().hex()}" if bits.any() else "" for bits in np.packbits(signs, axis=1)]


def _signs(fingerprints: pd.Series) -> np.ndarray:
    """(photos, bits) of 1 and −1."""
    packed = np.frombuffer(bytes.fromhex("".join(fingerprints.str[1:])), np.uint8)
    return 2 * np.unpackbits(packed).reshape(len(fingerprints), -1).astype(np.float32) - 1
