"""Telling genes from samples by their names and by the IDs of the traits, and so which way round a table is."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gpubio.coexpression.data import FEWEST, Expression
from gpubio.coexpression.method.statistics import evenly_spaced
from gpubio.coexpression.reading.dates import notes_on_dates
from gpubio.coexpression.reading.traits import share_with_a_row
from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.files.layout import are_row_numbers
from gpubio.runtime.files.names import KnownIds
from gpubio.runtime.files.tables import Table

REMEDY = 'Set genes_in (--genes-in) to "columns" if each row is a sample, or to "rows" if each row is a gene.'
NAMES_LOOKED_AT = 1000
LEAST_FAMILIES = 3
LEAST_SHARE_OF_SYMBOLS = 0.05
FEWEST_FOR_A_TRANSCRIPTOME = 2000
MOST_GENES_AS_TRAITS = 50  # a panel of marker genes may serve as traits
COLUMNS_LOOKED_AT = 20

_GENE_ACCESSION = re.compile(
    r"ENS[A-Z]*[GTP]\d{6,}|[NX][MRP]_\d{6,}|LOC(_Os\d\dg)?\d{5,}|FB(gn|tr)\d{7}|WBGene\d{8}|AT[1-5CM]G\d{5}"  # genomes
    r"|Y[A-P][LR]\d{3}[WC]|Zm\d{5}[a-z]+\d{6}|(MSTRG|XLOC|TCONS)[._]\d|TRINITY_DN\d"
    r"|\S+_[as]t$|ILMN_\d{6,}|A_\d\d_P\d|MMT\d{8}|cg\d{8}"  # arrays
    r"|([a-z]{3}-)?(miR|let)-\d|(gene|probe|transcript)[\W_]?\d+$",
    re.I,
)
# A symbol on its own cannot be told from a sample's name, such as MCF7. Members of large families can.
_GENE_FAMILY = re.compile(
    r"(ZNF|ZFP|SLC|TMEM|CCDC|FAM|LINC|MIR|SNOR[AD]|OR|OLFR|GPR|KRT|COL|CYP|RP[LS]|MRP[LS]|NDUF[ABSV]|COX|ATP|EIF|PSM[A-E]"
    r"|UBE|USP|RNF|TRIM|RAB|KIF|DDX|WDR|LRRC|ANKRD|ARHGAP|ADAM|ABC[A-G]|ALDH|CD|CDH|CDK|CDKN|CCN[A-E]|CCL|CXCL|CCR|IL|TLR"
    r"|IRF|STAT|TNFRSF|MMP|ITG[AB]|MAPK|PTPN|PPP|FGF|WNT|BMP|SMAD|SOX|FOX[A-Q]|HOX[A-D]|GATA|KLF|KCN[A-Q]|MYH|MYO|HSP[AB]"
    r"|TUB[AB]|SERPIN[A-H]|CASP|BCL|BRCA|NOTCH|AKT|JAK|ERBB|ESR|TGFB|IGF|PIK|S100A)\d{1,4}([A-Z]{1,2}\d{0,2})?"
    r"|(ACTB|GAPDH|B2M|TP53|MYC|EGFR|[KNH]RAS|BRAF|PTEN|TNF|IFNG|VEGFA|FOS|JUN|ALB|APO[BE]|VIM|MKI67|HPRT1?|XIST|HLA-\w+)",
    re.I,
)
_SAMPLE_ID = re.compile(
    r"(s|sample|subject|patient|donor|mouse|cell)[\W_]?\d+$|GSM\d{3}|[SED]R[RXS]\d{6}|SAM[NED]A?\d{6}|(TCGA|GTEX)[-._]",
    re.I,
)


def oriented(expression: Expression, traits: Table | None) -> Expression:
    """Return the table, transposed if the traits have the IDs of its rows. Refuse it if it still looks transposed."""
    if traits is not None:
        _refuse_expression_as_traits(traits, expression)
        if share_with_a_row(traits, expression.samples) > 0.5:
            return replace(expression, _looks_transposed=False)
        if share_with_a_row(traits, expression.genes) > 0.5:
            return _transposed(expression, traits.name)
    if expression._looks_transposed:
        raise InputError(
            f"{expression.name} looks transposed. As read it has {len(expression.genes):,} genes "
            f"({listed(expression.genes, 2)}) x {len(expression.samples):,} samples "
            f"({listed(expression.samples, 2)}). {REMEDY}"
        )
    return expression


def genes_in_by_ids(rows: Sequence[str], columns: Sequence[str]) -> str | None:
    """Return "rows" or "columns" if only those have gene IDs, and otherwise None."""
    in_rows = are_gene_ids(rows)
    in_columns = are_gene_ids(columns)
    if in_rows == in_columns:
        return None
    if in_rows:
        return "rows"
    # Samples of a knockout screen are named after genes too.
    may_name_knockouts = len(rows) >= max(FEWEST_FOR_A_TRANSCRIPTOME, len(columns)) and not are_sample_ids(rows)
    return None if may_name_knockouts else "columns"


def looks_transposed(rows: Sequence[str], columns: Sequence[str]) -> bool:
    """Tell whether a table's shape or names suggest that its genes are in columns."""
    if are_sample_ids(columns):
        return False
    return len(columns) > len(rows) or are_sample_ids(rows) or (are_gene_ids(columns) and not are_gene_ids(rows))


def are_gene_ids(names: Sequence[str]) -> bool:
    some = _subsample(names)
    if 2 * sum(bool(_GENE_ACCESSION.match(name)) for name in some) > len(some):
        return True
    symbols = filter(None, (_GENE_FAMILY.fullmatch(name.partition("|")[0]) for name in some))
    families = [(symbol[1] or symbol[0]).upper() for symbol in symbols]
    return len(set(families)) >= LEAST_FAMILIES and len(families) >= LEAST_SHARE_OF_SYMBOLS * len(some)


def are_sample_ids(names: Sequence[str]) -> bool:
    some = _subsample(names)
    return 2 * sum(bool(_SAMPLE_ID.match(name)) for name in some) > len(some)


def _subsample(names: Sequence[str]) -> Sequence[str]:
    return names[:: 1 + len(names) // NAMES_LOOKED_AT]


def _refuse_expression_as_traits(traits: Table, expression: Expression) -> None:
    """Refuse a table of genes x samples, either way round. It has the sample IDs, so it would pass for traits."""
    columns = traits.header[1:]
    rows = traits.text(0)
    if len(columns) > 1 and not traits.header[0] and are_row_numbers(rows) and len(traits.numbers(1)[1]):
        columns = traits.header[2:]
        rows = traits.text(1)
    if min(len(rows), len(columns)) < FEWEST:
        return
    for genes, samples in ((rows, columns), (columns, rows)):
        if _are_genes_by_samples(genes, samples, expression, genes_in_rows=genes is rows) and _holds_numbers(traits):
            raise InputError(
                f"{traits.name} looks like an expression table of {len(genes):,} genes ({listed(genes, 2)}) x "
                f"{len(samples):,} samples, and not like traits. A traits table has a row for each sample, and a "
                "column for each property of the samples, such as weight or diagnosis."
            )


def _are_genes_by_samples(genes: list[str], samples: list[str], expression: Expression, genes_in_rows: bool) -> bool:
    """Tell whether the names along the two sides of a would-be traits table are those of genes and of samples."""
    has_most_genes = _has_most(genes, expression.genes)
    if len(genes) <= MOST_GENES_AS_TRAITS and not (has_most_genes and genes_in_rows):
        return False
    known_samples = KnownIds(expression.samples)
    if _has_most(known_samples.rows_in(genes), expression.samples):
        return False
    if _has_most(known_samples.rows_in(samples), expression.samples) or are_sample_ids(samples):
        return genes_in_rows or are_gene_ids(genes) or _has_most([*expression.genes, *expression.alt_names], genes)
    # Knockouts are named after genes, and may have been read as the genes of a table that is still to be transposed.
    return are_gene_ids(genes) and not (has_most_genes and expression._can_be_transposed)


def _has_most(names: Iterable[str], wanted: Sequence[str]) -> bool:
    return 2 * len(set(wanted).intersection(names)) > len(wanted)


def _holds_numbers(table: Table) -> bool:
    columns = evenly_spaced(len(table.header) - 1, COLUMNS_LOOKED_AT) + 1
    return 2 * sum(not len(table.numbers(column)[1]) for column in columns) > len(columns)


def _transposed(expression: Expression, traits_name: str) -> Expression:
    if not expression._can_be_transposed:
        raise InputError(
            f"The IDs in {traits_name} are those of what was read as the genes of {expression.name} "
            f"({listed(expression.genes, 3)}), and not of its samples ({listed(expression.samples, 3)}). {REMEDY}"
        )
    values = np.ascontiguousarray(expression.values.T)
    values.flags.writeable = False
    note = f"Read with genes in columns, since the rows have the sample IDs of {traits_name}."
    return replace(
        expression,
        genes=expression.samples,
        samples=expression.genes,
        values=values,
        alt_names=("",) * len(values),
        notes=(*expression.notes, note, *notes_on_dates(expression.samples, "gene names")),
        _genes_were_in="columns",
        _looks_transposed=False,
        _can_be_transposed=False,
    )
