"""Telling a file's format from its first bytes, so that a reader that is given the wrong file can say so."""

import codecs
import re

FASTA = "a FASTA file of sequences, for gpubio align or gpubio hmmsearch"
FASTQ = "a FASTQ file of reads, for gpubio align"
PROFILES = "a file of HMMER profiles, for gpubio hmmsearch"
ALIGNMENT = "a multiple alignment, for gpubio.hmmsearch.build_profile"
SAM = "a SAM file of alignments"
BAM = "a BAM file of alignments"
CRAM = "a CRAM file of alignments"
WEB_PAGE = "a web page, perhaps from a failed download"
WORKBOOK = "an Excel workbook or another spreadsheet"
DOCUMENT = "a word processor's document"
UNMARKED_UTF16 = "UTF-16 without a byte-order mark, to be saved again as UTF-8"
BINARY = "a binary file"

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"

_BINARY_FORMATS = {
    "a packed database of proteins, for gpubio hmmsearch": rb"\x89GPBPACK",
    PROFILES: rb"[\xb0-\xbf]\xed\xed\xe8",
    "a helper file of hmmpress": rb"\xf3[\xe6\xf0][\xe1-\xe6]\xb3|\xd3\xd3\xc9\xb3",
    BAM: rb"BAM\x01",
    CRAM: rb"CRAM[\x01-\x04]",
    "an SRA archive, to be turned into FASTQ with fasterq-dump": rb"NCBI\.sra",
    "a BCF file of genotypes": rb"BCF\x02",
    "a PLINK .bed file of genotypes, for gpubio epistasis": rb"\x6c\x1b[\x00\x01]",
    "a PLINK 2 .pgen file of genotypes": rb"\x6c\x1b[\x02-\x11]",
    WORKBOOK: rb"(?s)PK\x03\x04.*?(?:xl/|opendocument\.spreadsheet)",
    "an old or password-protected Excel or Word file": OLD_OFFICE_MAGIC,
    "an HDF5 file, such as AnnData's, whose name must end in .h5ad": rb"\x89HDF",
    # RDX and PAR1 are also genes, with which a list may begin.
    "an R data file, whose table write.csv can export": rb"RDX\d\nX\n|X\n\0\0",
    "a Parquet file, to be read with pandas and passed as a DataFrame": rb"PAR1[\x00-\x08\x15]",
    "a NumPy array": rb"\x93NUMPY",
    "a PDF": rb"%PDF-",
    DOCUMENT: rb"(?s)\{\\rtf|PK\x03\x04.*?word/",
    "a tar archive, to be unpacked first": rb"(?s).{257}ustar(?:\0|  \0)",
    UNMARKED_UTF16: rb"\0?(?:[\t-~]\0){4}",
}
# These are searched for in the text after its leading blanks. The first that is found counts.
_TEXT_FORMATS = {
    WEB_PAGE: rb"(?i)\A(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)",
    "an SBML-qual model, for gpubio pbn": rb"(?s)\A<.*sbml/level3/version\d/qual/",
    "an SBML model of reactions, for gpubio cell": rb"(?s)\A<.*www\.sbml\.org/sbml",
    "a Git LFS pointer, whose file 'git lfs pull' fetches": rb"\Aversion https://git-lfs",
    "a Jupyter notebook": rb'\A\{\s*"cells":',
    "a VCF file of genotypes, for gpubio epistasis": rb"\A##fileformat=VCF",
    "a GFF annotation": rb"\A##gff-version",
    SAM: rb"\A(?:@(?:HD|SQ|RG|PG)\t\w\w:|[^@>\s]\S*\t\d+\t\S+\t\d+\t\d+\t(?:\*|\d+[MIDNSHP=X])\S*\t)",
    FASTQ: rb"\A@.*\n[A-Za-z.]*\n\+",
    FASTA: rb"\A>.*\n\s*[A-Za-z*.-]+[ \t]*$",
    ALIGNMENT: rb"\A(?:# STOCKHOLM|CLUSTAL|MUSCLE \(|#NEXUS|!![AN]A_MULTIPLE)",
    "an HH-suite profile, which HMMER cannot use": rb"\AHHsearch ",
    "an Infernal model of RNA": rb"\AINFERNAL",
    PROFILES: rb"^[ \t]*HMMER[23][/.]",
    "a GenBank flat file": rb"^LOCUS +\S+ +\d+",
    "a UniProt or EMBL flat file": rb"^ID   \S.* (?:AA|BP)\.",
    "a Boolean network, for gpubio pbn": rb"(?i)^ *targets *, *f(?:actors|unctions)|\A\w+ *, *[!(]*\w+ *[&|] *[!(\w]",
    "a Smoldyn configuration, for gpubio cell": rb"(?s)\A(?=.*^dim [123]\b).*^(?:species|boundaries) ",
    "a reaction model, for gpubio cell": rb"(?is)\A(?=.*^Reagents\W*?$).*^Reactions\W*?$",
    BINARY: rb"\0",
}
_HEAD = 2**13


def what_it_looks_like(head: bytes) -> str | None:
    """Return a phrase that completes "it looks like ...", or None for a table or other text.

    ``head`` is the start of the unpacked content. The answer is a guess, so ask only once a reader has found that the
    file is not its own.
    """
    head = head[:_HEAD]
    if kind := binary_format(head):
        return kind
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    text = re.sub(rb"\r+\n?", b"\n", head.removeprefix(codecs.BOM_UTF8)).lstrip()
    return next((kind for kind, sign in _TEXT_FORMATS.items() if re.search(sign, text, re.MULTILINE)), None)


def binary_format(head: bytes) -> str | None:
    """Return the phrase for a file that begins with the signature of a format that is not plain text, or else None."""
    return next((kind for kind, magic in _BINARY_FORMATS.items() if re.match(magic, head[:_HEAD])), None)


def hint_on(head: bytes) -> str:
    """Return what the file looks like as a sentence to put after another, or an empty string."""
    return f" It looks like {kind}." if (kind := what_it_looks_like(head)) else ""
