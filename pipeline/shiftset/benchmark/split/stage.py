"""split: write the eight manifests, their design, their datasheet and their ledger."""

import pandas as pd

from shiftset.benchmark.diff import compare
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.corrected import as_filed, half_corrected, name_those_left_out, with_corrections
from shiftset.benchmark.split.extend import extend
from shiftset.benchmark.split.ledger import fingerprints_of, ledger_of
from shiftset.benchmark.split.pins import check_pin, pinned_kinds
from shiftset.benchmark.split.pool import Place, Pool
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import Manifests, Provenance, as_benchmark, rows_of
from shiftset.benchmark.versions import Copy, keep_copy
from shiftset.io.console import aligned
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Params
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import terms_of
from shiftset.schema.earlier import LEDGER_FILE, Earlier, read_extended, write_ledger
from shiftset.schema.features import Features
from shiftset.schema.manifests import LABELLED, MANIFESTS, columns_of, write_rows
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    corpus = Corpus.read(work)
    facts = Provenance.read(work, params.seed)
    split = params.split
    terms = terms_of(facts.source.layout)
    fingerprints = fingerprints_of(Features(work.features)["pixels"])
    replaced = _present_manifests(work)
    if earlier := read_extended(work, split.extends):
        if facts.clustering.carried_from != earlier.design.id:
            raise ShiftsetError(
                f"The environments are not those of {earlier.design.id}, which split.extends names. "
                "Run `shiftset cluster` with the same split.extends first, or `shiftset run` for all that is due."
            )
        pool, dealt, benchmark = extend(corpus, earlier, fingerprints, split, params.seed, terms)
    else:
        if split.train_environments and replaced:
            check_pin(split.train_environments, corpus, replaced.design, replaced.rows)
        photos = corpus.uncorrected().photos
        task = choose_task(photos[photos["included"]], corpus.levels, corpus.taxonomy, split, params.seed)
        pool = Pool(as_filed(corpus, task), task, typical_only=split.shortcut is not None)
        pool, dealt = with_corrections(corpus, pool, choose_split(pool, split, params.seed))
        benchmark = as_benchmark(pool, dealt, terms, pinned_kinds(pool, split))
    name_those_left_out(pool, dealt.place)
    benchmark.write(out.manifests, facts)
    write_ledger(out.manifests, ledger_of(pool, dealt, benchmark.rows, fingerprints, earlier))

    tested = (dealt.place >= Place.ID_TEST) & (dealt.place <= Place.FAR_OOD)
    restored = rows_of(pool, dealt, benchmark.design, corpus.removed_by_judgement & tested)
    write_rows(out.restored, restored, [*columns_of(restored, benchmark.design), "manifest"])
    lines = [summary(benchmark)]
    lines += _what_is_extended(earlier, benchmark, corpus) if earlier else []
    lines += _keep_if_crossed(work, replaced, benchmark, earlier, half_corrected(pool)) if replaced else []
    return "\n  ".join(lines)


def _present_manifests(work: Workspace) -> Copy | None:
    try:
        return Copy.read(work.manifests)
    except ShiftsetError:  # there are none to compare with
        return None


def _what_is_extended(earlier: Earlier, benchmark: Manifests, corpus: Corpus) -> list[str]:
    old = earlier.photos[earlier.photos["listed"]]
    stayed = old["sha256"].isin(benchmark.rows["sha256"]).sum()
    lines = [f"It extends {earlier.design.id}, and has {stayed:,} of its {len(old):,} photos, each on its side."]
    copy = Copy.read(earlier.folder)
    changes = compare(copy.design, copy.rows, benchmark.design, benchmark.rows).changes
    corrected = corpus.photos["path"][corpus.corrected["labels"]]
    if len(paths := changes["path"][(changes["change"] == "relabelled") & ~changes["path"].isin(corrected)]):
        lines.append(
            f"The source labels {len(paths):,} of them otherwise, and is followed: {some(paths, 3)}. "
            "If that copy's review had corrected them, add its lines to review.csv."
        )
    if not earlier.has_ledger:
        lines.append(f"That copy has no {LEDGER_FILE}, so less is known of photos that have left it or the source.")
    return lines


def _keep_if_crossed(
    work: Workspace, replaced: Copy, benchmark: Manifests, earlier: Earlier | None, waiting: pd.Series
) -> list[str]:
    """If photos change sides, keep the manifests that are replaced, and say how to go back to their sides.

    A corrected photo that is `waiting` outside the manifests may cross in two steps, of which no later run sees both.
    """
    diff = compare(replaced.design, replaced.rows, benchmark.design, benchmark.rows)
    warnings = []
    if diff.counts["crossed"]:
        warnings.append(f"Warning: since {diff.old.id}, which this replaces, {diff.crossing()}.")
        warnings.append("Models that were trained on one of the two cannot be scored on the other.")
    if not earlier and len(paths := waiting[waiting.isin(replaced.rows["path"])]):
        warnings.append(
            f"Warning: corrected photos have left the manifests of {diff.old.id}, and may come back on the other side "
            f"of training once they have a kind and an environment: {some(paths, 3)}."
        )
    if not warnings:
        return []
    kept = work.replaced / diff.old.id
    keep_copy(replaced, kept, without=[work.removed.name, work.environments.name])  # those two are already the new ones
    cure = f"run `shiftset run --set split.extends={work.name_of(kept)}`"
    if not work.dvc.exists():
        cure = f"build again with split.extends set to {kept}"
    advice = f"The replaced manifests are kept. To have every photo stay on its side in them, {cure}."
    if earlier:
        advice = f"That is right for models of {earlier.design.id}. If yours are of the replaced manifests, {cure}."
    return [*warnings, advice]


def summary(benchmark: Manifests) -> str:
    design = benchmark.design
    environments = (f"{number} ({design.sides[number]['name']})" for number in design.train_environments)
    seen = f"Seen {'kinds' if design.seen else 'classes'}: {some(design.seen or design.classes, 6)}."
    lines = [f"{design.title}.", seen, f"Training environments: {some(environments, 6)}."]
    if design.shortcut:
        lines += [f"{some(design.shortcut.classes_of(side))}: usually in {design.side_name(side)}." for side in (0, 1)]
    table = [["manifest", "photos", design.target if design.binary else "classes", ""]]
    for name, holds in MANIFESTS.items():
        rows = benchmark.rows[benchmark.rows["manifest"] == name]
        labels = rows["label"][rows["label"] >= 0]
        count = labels.sum() if design.binary else labels.nunique()
        borrowed = f"; {rows['borrowed'].sum():,} borrowed from others" if rows["borrowed"].any() else ""
        table.append([name, f"{len(rows):,}", f"{count:,}" if name in LABELLED else "", holds + borrowed])
    lines += aligned(table, "<>><")
    lines += design.why_not_trained(4)
    lines += [f"{count:,} left out where {reason}." for reason, count in design.left_out.items()]
    return "\n  ".join(lines)
