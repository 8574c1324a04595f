"""Writing a network for Cytoscape, Gephi and the like."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gpubio.coexpression.expression import unique_names
from gpubio.runtime import inputs, output, side_files
from gpubio.runtime.files import AnyPath
from gpubio.runtime.results import Run
from gpubio.runtime.suffixes import Format
from gpubio.runtime.tsv import as_text_cell

CYTOSCAPE_FILES = ("cytoscape_edges.tsv", "cytoscape_nodes.tsv")
GRAPHML = Format("GraphML", (".graphml", ".xml"))
NODE_ATTRIBUTES = ["colour", "module", "kme", "k_within"]
FASTGCN_COLUMNS = {"gene1": "Gene1", "gene2": "Gene2", "z": "z-score", "r": "coeff", "p": "p-value", "q": "q-value"}

_UNWRITABLE = re.compile("[\x00-\x1f\ufffe\uffff]")  # by XML, or by TSV without quotes


def write_cytoscape(edges: pd.DataFrame, genes: pd.DataFrame, folder: AnyPath, run: Run) -> None:
    """The two files of WGCNA's exportNetworkToCytoscape."""
    nodes = _nodes(edges, genes)
    name = {gene: _cell(plain) for gene, plain in _plain_names(nodes).items()}
    alt = {gene: _cell(_plain(other)) or "NA" for gene, other in _rows(nodes, ["gene", "alt_name"])}
    edge_rows = (
        (name[a], name[b], weight, "undirected", alt[a], alt[b])
        for a, b, weight in _rows(edges, ["gene1", "gene2", "weight"])
    )
    node_rows = ((name[gene], alt[gene], *rest) for gene, *rest in _rows(nodes, ["gene", *NODE_ATTRIBUTES]))
    with side_files.writing(folder, CYTOSCAPE_FILES, run) as draft:
        new_edges, new_nodes = (draft / file for file in CYTOSCAPE_FILES)
        _write(new_edges, ["fromNode", "toNode", "weight", "direction", "fromAltName", "toAltName"], edge_rows)
        _write(new_nodes, ["nodeName", "altName", *NODE_ATTRIBUTES], node_rows)


def write_graphml(edges: pd.DataFrame, genes: pd.DataFrame, path: AnyPath, run: Run) -> None:
    import networkx

    graph, measures = networkx.Graph(), list(edges.columns[2:])
    name = _plain_names(nodes := _nodes(edges, genes))
    for gene, alt_name, *rest in _rows(nodes, ["gene", "alt_name", *NODE_ATTRIBUTES]):
        graph.add_node(name[gene], alt_name=_plain(alt_name), **dict(zip(NODE_ATTRIBUTES, rest, strict=True)))
    for a, b, *rest in _rows(edges, list(edges.columns)):
        graph.add_edge(name[a], name[b], **dict(zip(measures, rest, strict=True)))
    with output.opened(path, GRAPHML, inputs.of_run(run.inputs)) as new_file:
        networkx.write_graphml_xml(graph, new_file)


def _nodes(edges: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    return genes[genes["gene"].isin(edges["gene1"]) | genes["gene"].isin(edges["gene2"])]


def _plain(text: str) -> str:
    return _UNWRITABLE.sub(" ", text)


def _plain_names(nodes: pd.DataFrame) -> dict[str, str]:
    """Two genes stay two nodes, even if they differ only in what cannot be written."""
    genes = sorted(nodes["gene"], key=lambda gene: gene != _plain(gene))
    return dict(zip(genes, unique_names(list(map(_plain, genes)))[0], strict=True))


def _cell(text: str) -> str:
    """As in WGCNA's files, there are no quotes, unless a reader would take the name's own for such."""
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else as_text_cell(text)


def _rows(table: pd.DataFrame, columns: list[str]) -> Iterable[tuple]:
    return zip(*(table[column].tolist() for column in columns), strict=True)


def _write(path: Path, header: list[str], rows: Iterable[tuple]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(header) + "\n")
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
