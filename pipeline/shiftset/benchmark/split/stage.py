"""split: write the eight manifests, their design and their datasheet."""

from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.pins import check_pin, pinned_kinds
from shiftset.benchmark.split.pool import Place, Pool
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import Manifests, Provenance, as_benchmark, rows_of
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Params
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import read_design, terms_of
from shiftset.schema.manifests import MANIFESTS, columns_of, read_manifests, write_rows
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    corpus = Corpus.read(work)
    facts = Provenance.read(work, params.seed)
    split = params.split
    if split.train_environments:
        _check_pin(work, corpus, split.train_environments)
    photos = corpus.photos
    task = choose_task(photos[photos["included"]], corpus.levels, corpus.taxonomy, split, params.seed)
    pool = Pool(corpus, task, typical_only=split.shortcut is not None)
    dealt = choose_split(pool, split, params.seed)
    benchmark = as_benchmark(pool, dealt, terms_of(facts.source.layout), pinned_kinds(pool, split))
    benchmark.write(out.manifests, facts)

    tested = (dealt.place >= Place.ID_TEST) & (dealt.place <= Place.FAR_OOD)
    restored = rows_of(pool, dealt, benchmark.design, corpus.removed_by_judgement & tested)
    write_rows(out.restored, restored, [*columns_of(restored, benchmark.design), "manifest"])
    return summary(benchmark)


def _check_pin(work: Workspace, corpus: Corpus, pin: list[str]) -> None:
    try:
        earlier = read_design(work.manifests)
        earlier_rows = read_manifests(work.manifests, earlier)
    except ShiftsetError:  # there is no earlier benchmark to compare with
        return
    check_pin(pin, corpus, earlier, earlier_rows)


def summary(benchmark: Manifests) -> str:
    design = benchmark.design
    environments = (f"{number} ({design.sides[number]['name']})" for number in design.train_environments)
    lines = [f"{design.title}, trained on {some(design.seen or design.classes, 8)}"]
    lines.append(f"in environments {some(environments, 6)}")
    if design.shortcut:
        lines += [f"{some(design.shortcut.classes_of(side))}: usually in {design.side_name(side)}" for side in (0, 1)]
    for name in MANIFESTS:
        rows = benchmark.rows[benchmark.rows["manifest"] == name]
        labels = rows["label"][rows["label"] >= 0]
        details = [f"{labels.sum():,} of label 1" if design.binary else f"{labels.nunique()} classes"]
        if rows["borrowed"].any():
            details.append(f"{rows['borrowed'].sum():,} borrowed")
        lines.append(f"{name:<9}{len(rows):>7,}" + (f" ({', '.join(details)})" if len(labels) else ""))
        if rows.empty:
            lines[-1] += f" (there are no {MANIFESTS[name]})"
    lines += design.why_not_trained()
    lines += [f"{count:,} left out where {reason}" for reason, count in design.left_out.items()]
    return "\n  ".join(lines)
