"""Formatting tables as CSV, Markdown and LaTeX. Cells are escaped, and the first row is the header."""

import csv
import io
import re
from collections.abc import Sequence

Rows = Sequence[Sequence[object]]

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be parsed as arguments of the preceding `\\`.
        "[": "{[}",
        "*": "{*}",
        **{character: f"\\{character}" for character in "&%$#_{}"},
    }
)


def format_csv(rows: Rows) -> str:
    """Return `rows` as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def escape_markdown(text: object) -> str:
    """Return `text` on one line, with a backslash before each Markdown metacharacter."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _collapse_whitespace(text))


def format_markdown(rows: Rows) -> str:
    header, *body = (f"| {' | '.join(map(escape_markdown, row))} |\n" for row in rows)
    separator = "|---" * len(rows[0]) + "|\n"
    return header + separator + "".join(body)


def format_latex(rows: Rows, caption: str) -> str:
    """Return a `booktabs` table whose first column is left-aligned and whose others are right-aligned."""
    header, *body = (" & ".join(map(_escape_latex, row)) + " \\\\\n" for row in rows)
    alignment = "l" + "r" * (len(rows[0]) - 1)
    content = f"\\toprule\n{header}\\midrule\n{''.join(body)}\\bottomrule\n"
    tabular = f"\\begin{{tabular}}{{{alignment}}}\n{content}\\end{{tabular}}\n"
    return (
        "% Needs \\usepackage{booktabs}\n\\begin{table*}\n\\centering\n"
        f"\\caption{{{_escape_latex(caption)}}}\n{tabular}\\end{{table*}}\n"
    )


def _escape_latex(text: object) -> str:
    escaped = _collapse_whitespace(text).translate(_LATEX_ESCAPES)
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", escaped)  # a number's sign is a minus, not a hyphen


def _collapse_whitespace(text: object) -> str:
    return " ".join(str(text).split())
