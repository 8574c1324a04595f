"""Telling genes' names from samples'."""

import re
from collections.abc import Sequence

NAMES_LOOKED_AT = 1000
LEAST_FAMILIES = 3
LEAST_SHARE_OF_SYMBOLS = 0.05
FEWEST_FOR_A_TRANSCRIPTOME = 2000

_GENE_ACCESSION = re.compile(
    r"ENS[A-Z]*[GTP]\d{6,}|[NX][MRP]_\d{6,}|LOC(_Os\d\dg)?\d{5,}|FB(gn|tr)\d{7}|WBGene\d{8}|AT[1-5CM]G\d{5}"  # genomes
    r"|Y[A-P][LR]\d{3}[WC]|Zm\d{5}[a-z]+\d{6}|(MSTRG|XLOC|TCONS)[._]\d|TRINITY_DN\d"
    r"|\S+_[as]t$|ILMN_\d{6,}|A_\d\d_P\d|MMT\d{8}|cg\d{8}"  # arrays
    r"|([a-z]{3}-)?(miR|let)-\d|(gene|probe|transcript)[\W_]?\d+$",
    re.I,
)
# A symbol on its own cannot be told from a sample's name, such as MCF7. These large families and well-known genes can.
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


def genes_in_by_ids(rows: Sequence[str], columns: Sequence[str]) -> str | None:
    """Where the genes are, "rows" or "columns", if the names say."""
    in_rows = are_gene_ids(rows)
    in_columns = are_gene_ids(columns)
    if in_rows == in_columns:
        return None
    if in_rows:
        return "rows"
    may_name_knockouts = len(rows) >= max(FEWEST_FOR_A_TRANSCRIPTOME, len(columns)) and not are_sample_ids(rows)
    return None if may_name_knockouts else "columns"


def looks_transposed(rows: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether a table may well have its genes in columns."""
    if are_sample_ids(columns):
        return False
    return len(columns) > len(rows) or are_sample_ids(rows) or (are_gene_ids(columns) and not are_gene_ids(rows))


def are_gene_ids(names: Sequence[str]) -> bool:
    some = _some(names)
    if 2 * sum(bool(_GENE_ACCESSION.match(name)) for name in some) > len(some):
        return True
    symbols = filter(None, (_GENE_FAMILY.fullmatch(name.partition("|")[0]) for name in some))
    families = [(symbol[1] or symbol[0]).upper() for symbol in symbols]
    return len(set(families)) >= LEAST_FAMILIES and len(families) >= LEAST_SHARE_OF_SYMBOLS * len(some)


def are_sample_ids(names: Sequence[str]) -> bool:
    some = _some(names)
    return 2 * sum(bool(_SAMPLE_ID.match(name)) for name in some) > len(some)


def _some(names: Sequence[str]) -> Sequence[str]:
    return names[:: 1 + len(names) // NAMES_LOOKED_AT]
