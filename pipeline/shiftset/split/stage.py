"""split: write the eight manifests, their design and their datasheet."""

from shiftset.core.corpus import Corpus
from shiftset.core.design import read_design
from shiftset.core.errors import ShiftsetError
from shiftset.core.manifests import columns_of, read_manifests, write_rows
from shiftset.core.params import Params
from shiftset.core.terms import terms_of
from shiftset.core.workspace import Workspace
from shiftset.split.benchmark import as_benchmark, rows_of
from shiftset.split.choose import choose_split
from shiftset.split.datasheet import read_facts
from shiftset.split.pins import check_pin, pinned_kinds
from shiftset.split.pool import Place, Pool
from shiftset.split.summary import summary
from shiftset.split.task import choose_task


def run(work: Workspace, out: Workspace, params: Params) -> str:
    corpus, facts, split = Corpus.read(work), read_facts(work, params.seed), params.split
    if split.train_environments:
        _check_pin(work, corpus, split.train_environments)
    photos = corpus.photos
    task = choose_task(photos[photos["included"]], corpus.levels, corpus.taxonomy, split, params.seed)
    pool = Pool(corpus, task, typical_only=split.shortcut is not None)
    dealt = choose_split(pool, split, params.seed)
    benchmark = as_benchmark(pool, dealt, terms_of(facts["source"]["layout"]), pinned_kinds(pool, split))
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
