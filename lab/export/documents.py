"""A document as plain blocks, written as Markdown or LaTeX. Whatever a block holds stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lab.render.page import harmless


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = Heading | Items | Table | str

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]|(?<=\d)[.)](?= )|(?<=:)/(?=/)")
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&{}"},
    **{character: f"{{{character}}}" for character in "[]*-`"},  # Else an option of `\\` or `\item`, or a ligature.
    **{character: f"{character}\\allowbreak{{}}" for character in "/,"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_SYMBOLS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "→": "rightarrow", "∞": "infty", "\u2212": "relbar"}
_GREEK = (  # The letters that LaTeX has a command for.
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS |= {
    unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbda', 'mda')}"): name
    for name in _GREEK.split()
}
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16}(?=[A-Za-z0-9]{4})")
_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage{iftex}
\ifPDFTeX
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\makeatletter
\def\UTFviii@undefined@err#1{[?]}
\makeatother
\fi
\usepackage[margin=2cm]{geometry}
\usepackage{array,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\begin{document}
\raggedright
"""


def markdown(blocks: Iterable[Block]) -> str:
    def plain(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))

    def written(block: Block) -> str:
        match block:
            case Heading(text, level):
                return f"{'#' * level} {plain(text)}"
            case Items(texts):
                return "\n".join(f"- {plain(text)}" for text in texts)
            case Table(header, rows):
                first, *rest = (f"| {' | '.join(map(plain, row))} |" for row in (header, *rows))
                return "\n".join([first, "|---" * len(header) + "|", *rest])
        return plain(block)

    return "\n\n".join(filter(None, map(written, blocks))) + "\n"


def latex(blocks: Iterable[Block]) -> str:
    def written(block: Block) -> str:
        match block:
            case Heading(text, level):
                return f"\\{'sub' * (level - 1)}section*{{{_as_latex(text)}}}"
            case Items(texts):
                items = "".join(f"\\item {_as_latex(text)}\n" for text in texts)
                return items and f"\\begin{{itemize}}\n{items}\\end{{itemize}}"
            case Table():
                return _latex_table(block)
        return _as_latex(block)

    return _PREAMBLE + "\n\n".join(filter(None, map(written, blocks))) + "\n\\end{document}\n"


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def _as_latex(text: str) -> str:
    def character(one: str) -> str:
        if one.isascii():
            return r"\allowbreak{}" if one == "\0" else _LATEX.get(one, one)
        return f"$\\{_SYMBOLS[one]}$" if one in _SYMBOLS else one

    return "".join(map(character, _LONG_WORD.sub("\\g<0>\0", _one_line(text))))


def _latex_table(table: Table) -> str:
    rows = [table.header, *table.rows]
    weights = [min(max(len(text) for text in column), 36) + 6 for column in zip(*rows, strict=True)]
    widths = (f"\\dimexpr{weight / sum(weights) - 0.001:.3f}\\linewidth-2\\tabcolsep" for weight in weights)
    columns = "".join(f">{{\\raggedright\\arraybackslash}}p{{{width}}}" for width in widths)
    first, *rest = (" & ".join(map(_as_latex, row)) + r" \\" for row in rows)
    lines = [f"{{\\footnotesize\\begin{{longtable}}{{{columns}}}", r"\hline", first, r"\hline\endhead", *rest]
    return "\n".join([*lines, r"\hline", r"\end{longtable}}"])
