"""Combining the expression table, the traits and the user's lists of genes and samples into the dataset to analyse."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression.data import ANALYSED, FEWEST, NOT_LISTED, Dataset, Expression
from gpubio.coexpression.method.filtering import filter_genes, subset
from gpubio.coexpression.options import DataOptions
from gpubio.coexpression.reading.dates import notes_on_dates
from gpubio.coexpression.reading.odd_samples import refuse_odd_samples
from gpubio.coexpression.reading.orientation import oriented
from gpubio.coexpression.reading.traits import join_traits, read_traits
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.files.names import name_list
from gpubio.runtime.jobs.job import Job

MOST_NUMBERS_PER_NAME = 20
"""A table of results may serve as a gene list, and has fewer statistics than this for each gene."""
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)


def prepare_dataset(
    job: Job, expression: Expression, traits: Any, genes: Any, options: DataOptions
) -> tuple[Dataset, dict[str, dict[str, str]]]:
    """Return the dataset, and the name and checksum of the gene list and of the traits, where those were given."""
    inputs = {}
    trait_table = None if traits is None else read_traits(traits)
    expression = oriented(expression, trait_table)
    notes = list(expression.notes)

    status = np.full(len(expression.genes), ANALYSED, object)
    if genes is not None:
        gene_list, inputs["genes"] = name_list("genes", genes, (*expression.genes, *expression.alt_names))
        _refuse_expression_table(gene_list, inputs["genes"]["name"], expression)
        status[~_listed_genes(expression, gene_list, notes)] = NOT_LISTED
    included = _without_samples(job, expression, options.exclude_samples)
    shape = (int(np.count_nonzero(status == ANALYSED)), len(included.samples))
    if min(shape) < FEWEST:
        raise InputError(f"A network needs {FEWEST} genes and {FEWEST} samples; this is {shape[0]} x {shape[1]}.")
    if included._may_hold_annotation and not options.keep_odd_samples:
        refuse_odd_samples(included)

    kept = filter_genes(job, included, status, options)
    notes += kept.notes
    gene_table = pd.DataFrame({"gene": expression.genes, "alt_name": expression.alt_names, "status": kept.status})
    if kept.scores is not None:
        gene_table[options.gene_filter] = kept.scores

    coded_traits = pd.DataFrame(index=kept.samples)
    if trait_table is not None:
        joined = join_traits(trait_table, expression, kept.samples)
        coded_traits = joined.values
        notes += joined.notes
        inputs["traits"] = joined.source
    return Dataset(options, gene_table, kept.samples, kept.values, coded_traits, kept.findings, notes), inputs


def _refuse_expression_table(words: list[str], name: str, expression: Expression) -> None:
    """Whole numbers alone prove nothing, since they may be Entrez IDs."""
    numbers = [word for word in words if _NUMBER.fullmatch(word)]
    names = len(words) - len(numbers)
    samples = {sample for sample in set(expression.samples).intersection(words) if not _NUMBER.fullmatch(sample)}
    has_the_samples = 2 * len(samples) > len(expression.samples) and len(numbers) > names
    measurements = sum(not number.isdecimal() for number in numbers)
    if has_the_samples or measurements > MOST_NUMBERS_PER_NAME * max(names, 1):
        raise InputError(
            f"{name} looks like an expression table, with {len(numbers):,} numbers. A gene list holds the names of "
            "the genes to analyse, such as one on each line."
        )


def _listed_genes(expression: Expression, gene_list: list[str], notes: list[str]) -> np.ndarray:
    """Mark the genes whose ID or other name is in the list, in any letter case."""
    wanted = {name.casefold(): name for name in gene_list}
    names = [
        (gene.casefold(), alt.casefold()) for gene, alt in zip(expression.genes, expression.alt_names, strict=True)
    ]
    found = np.array([gene in wanted or alt in wanted for gene, alt in names])
    if found.sum() < FEWEST:
        raise InputError(
            f"Only {found.sum()} of the listed genes ({listed(gene_list, 3)}) are in {expression.name}, whose IDs "
            f"look like {listed(expression.genes[:3])}. A network needs {FEWEST}."
        )
    known = {name for pair in names for name in pair}
    if absent := [name for key, name in wanted.items() if key not in known]:
        notes.append(f"{counted(len(absent), 'name')} of the gene list matched no gene: {listed(absent)}.")
        notes += notes_on_dates(gene_list, "names of the gene list")
    return found


def _without_samples(job: Job, expression: Expression, samples: Iterable[str]) -> Expression:
    excluded = set(samples)
    if unknown := sorted(excluded - set(expression.samples)):
        raise InputError(f"Cannot exclude {listed(unknown)}: the samples are {listed(expression.samples)}.")
    stays = np.array([sample not in excluded for sample in expression.samples])
    values = subset(job, expression.values, np.arange(len(expression.genes)), stays)
    return replace(expression, samples=tuple(itertools.compress(expression.samples, stays)), values=values)
