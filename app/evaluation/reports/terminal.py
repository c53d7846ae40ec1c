"""An evaluation's tables, printed to the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from app.evaluation.reports import tables
from app.evaluation.results import EvaluationReport


def print_report(report: EvaluationReport, console: Console) -> None:
    # Attribute names are user input, and must not be interpreted as markup or escape sequences.
    console.print(Text("".join(char if char.isprintable() else " " for char in report.summary)))
    for table in (
        tables.build_overview_table(report),
        *tables.build_cimf_tables(report),
        *tables.build_fallback_tables(report),
    ):
        label_header, *value_headers = table.header
        rendered = Table(
            Column(label_header, no_wrap=True),
            *(Column(header, justify="right", overflow="fold") for header in value_headers),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            padding=(0, 0, 0, 1),
        )
        for row in table.rows:
            rendered.add_row(*map(_render_cell, row))
        console.print(f"\n[bold]{table.title}[/]\n[dim]{table.note}[/]", rendered, highlight=False)


def _render_cell(cell: tables.TableCell) -> Text:
    text = Text(cell.text, "bold green" if cell.is_best else "")
    return text.append(f" {cell.annotation}", "dim") if cell.annotation else text
