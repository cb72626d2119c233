"""Fits the bundled population models: python scripts/fit_population.py DATASETS [NAME...]

DATASETS has one directory per dataset, each with recording tables and a manifest.csv with the columns file, user and
role. NAME is one of `POPULATION_NAMES`; by default all are fitted.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from wearer.formats.npz import write_arrays
from wearer.formats.tables import read_parquet
from wearer.importers.manifest import read_manifest
from wearer_models import population
from wearer_models.core.samples import concatenate_samples
from wearer_models.population.model import DATASETS, POPULATION_NAMES
from wearer_models.pretraining.corpus import Excerpt, Person, extract_excerpts, simulate_excerpts
from wearer_models.pretraining.population import UNLABELED_DATASETS, fit_population


def read_excerpts(directory: Path) -> Iterator[Excerpt]:
    """Yield the excerpts of each person's first recordings in each role: three, or two if the labels are in doubt."""
    entries, counts, selected = read_manifest(directory / "manifest.csv"), Counter[tuple[str, str | None]](), []
    for entry in entries:
        counts[entry.user, entry.role] += 1
        if counts[entry.user, entry.role] <= (2 if directory.name in UNLABELED_DATASETS else 3):
            selected.append(entry)
    users = sorted({entry.user for entry in entries})
    for seed, entry in enumerate(selected):
        person = Person(directory.name, users.index(entry.user))
        yield from extract_excerpts(concatenate_samples(read_parquet(entry.file)), person, seed)


def write_populations(excerpts: Sequence[Excerpt], simulated: Sequence[Excerpt], names: Sequence[str]) -> None:
    for name in names:
        model = fit_population([e for e in excerpts if f"without-{e.person.dataset}" != name], simulated)
        with Path(population.__file__).with_name(f"{name}.npz").open("wb") as file:
            write_arrays(file, model.to_arrays())
        print(name, model.metadata, flush=True)


if __name__ == "__main__":
    corpus = [excerpt for dataset in DATASETS for excerpt in read_excerpts(Path(sys.argv[1], dataset))]
    write_populations(corpus, list(simulate_excerpts()), sys.argv[2:] or POPULATION_NAMES)
