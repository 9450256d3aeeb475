"""The tables as LaTeX that any engine compiles, whatever the names in them."""

import re
import textwrap
import unicodedata
from itertools import pairwise

from crlkit.bench.tables import Table

GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathrm{o} pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
SIGNS = "pm times cdot mu dagger leq geq approx infty rightarrow"
FORMULAS = {
    character: "\\" + name
    for characters, names in (("αβγδεζηθικλμνξοπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", GREEK), ("±×·µ†≤≥≈∞→", SIGNS))
    for character, name in zip(characters, names.split(), strict=True)
} | {"−": "-", "²": "^2", "³": "^3", "°": r"^\circ"}
SPELLINGS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After \\ these would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {character: f"${formula}$" for character, formula in FORMULAS.items()}
)
IN_EVERY_FONT = set(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
    "ĂăĆćČčĎďĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŤťŮůŰűŹźŻżŽž–—‘’“”…"
)


def latex(tables: list[Table], notes: list[str]) -> str:
    """Each table carries all its notes, so that it can be copied alone."""
    return "% Needs \\usepackage{adjustbox,booktabs}\n" + "\n".join(_float(table, notes) for table in tables)


def spelled_in_latex(text: str) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = "".join(character for character in text if character.isprintable()).translate(SPELLINGS)
    return re.sub(r"[^ -~]", lambda found: _character(found[0]), re.sub("-(?=-)", "-{}", text))


def _float(table: Table, notes: list[str]) -> str:
    cells = [list(map(_title, table.heading))]
    cells += [[*map(spelled_in_latex, r[: table.words]), *map(_figure, r[table.words :])] for r in table.rows]
    for row, position in table.best:
        cells[row + 1][position] = rf"\textbf{{{cells[row + 1][position]}}}"
    heading, *rows = (" & ".join(row) + r" \\" for row in cells)
    for row, (above, line) in enumerate(pairwise(table.lines), 1):
        if above.is_reference != line.is_reference:
            rows[row] = "\\midrule\n" + rows[row]
    lines = [
        r"\begin{table}",
        rf"\caption{{{spelled_in_latex(table.title)}}}",
        r"\smallskip\centering\small\setlength{\tabcolsep}{4pt}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.75\textheight}",
        rf"\begin{{tabular}}{{{'l' * len(table.heading)}}}",
        *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}\end{adjustbox}",
        rf"\par\smallskip\raggedright\footnotesize {spelled_in_latex(' '.join(table.notes + notes))}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _title(text: str) -> str:
    """A long one takes several lines, since a table that is too wide is scaled down."""
    lines = [spelled_in_latex(line) for line in textwrap.wrap(text, 14, break_long_words=False)]
    return r"\shortstack[l]{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _figure(text: str) -> str:
    """With a real minus sign, and the deviation in small type."""
    return re.sub(r" \$\\pm\$ ([\d.]+)", r"{\\tiny\\,$\\pm$\1}", spelled_in_latex(text.replace("-", "−")))


def _character(character: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so it gets the number. Other engines print it."""
    if character in IN_EVERY_FONT:
        return character
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"
