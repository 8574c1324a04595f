"""The Export tab."""

import re
from collections.abc import Callable

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import letter_heights
from gpubio_widgets.apps.hmmsearch.logo import logo
from gpubio_widgets.apps.hmmsearch.shown import Shown
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.runner import Runner


def export_view(runner: Runner, shown: Shown) -> ExportView:
    def picture() -> Export:
        if shown.plan is None:
            raise InputError("No profiles have been read.")
        hmm = shown.plan.profiles.hmms[shown.profile]
        name = re.sub(r"[^\w-]", "_", hmm.name)[:60]
        return f"{name}_logo.svg", lambda path: path.write_text(logo(letter_heights(hmm)), "utf-8")

    def code() -> str | None:
        if shown.result is None:
            return None
        request = shown.result.plan.request
        lines = ["from gpubio import hmmsearch", ""]
        if request.examples:
            names = ", ".join(name if name in request.examples else "_" for name in request.code)
            lines.append(f"{names} = hmmsearch.example()")
        data = ",\n    ".join(request.code.values())
        options = request.options | request.placement.shown_keywords()
        return "\n".join([*lines, python_call("hits = hmmsearch.search", hmmsearch.search, data, options)])

    exports: dict[str, Callable[[], Export]] = {
        "Everything (zip)": lambda: ("hmmsearch_result", shown.need_result().hits.save),
        "Hits": lambda: table_export("hits", shown.need_result().hits.table),
        "Domains": lambda: table_export("domains", shown.need_result().hits.domains),
        "By protein": lambda: ("proteins.tsv", shown.need_result().hits.write_by_protein),
        "By protein (GFF3)": lambda: ("proteins.gff3", shown.need_result().hits.write_by_protein),
        "Funnel": lambda: table_export("funnel", shown.need_result().hits.funnel),
        "tblout": lambda: ("hits.tbl", shown.need_result().hits.write_tblout),
        "domtblout": lambda: ("hits.domtbl", shown.need_result().hits.write_domtblout),
        "Report": lambda: ("hmmsearch.txt", shown.need_result().hits.write_report),
        "Alignment (Stockholm)": lambda: ("hits.sto", shown.need_result().hits.write_alignment),
        "Logo (SVG)": picture,
    }
    remark = (
        "tblout, domtblout, the report and the alignment are in hmmsearch's own formats. All follow the thresholds, "
        "and the logo is the one on the Profiles tab. By protein, E-values count the profiles, as hmmscan's do."
    )
    return ExportView(runner, exports, remark, code)
