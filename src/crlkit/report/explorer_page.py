"""The explorer's one page, with a control for each variable."""

import math
from typing import Any

from crlkit.core.variables import Variable
from crlkit.report.explorer import Explorer
from crlkit.report.page import render

OVERSHOOT = 0.2
"""How far a slider goes past each end of the training range, as a share of that range."""
STANDARD_RANGE = (-2, 2)
HINT = "Move a slider to set its variable; its effects follow. Untick “set” to release it."


def explorer_page(explorer: Explorer, upload_limit: int) -> str:
    run = explorer.run
    content = render(
        "explorer.html",
        count=len(explorer.held_out or ()),
        notice=explorer.notice,
        upload_limit=upload_limit,
        collapse=explorer.cautions.scores.get("collapse"),
        controls=[
            (
                variable,
                _slider(variable, *explorer.editor.ranges.get(variable.name, STANDARD_RANGE)),
                explorer.cautions.verdicts.get(variable.name, {}),
            )
            for variable in run.variables
        ],
    )
    return render("page.html", title=run.folder.resolve().name, subtitle=HINT, sections=[content])


def _slider(variable: Variable, low: float, high: float) -> dict[str, Any]:
    """Its ends and its decimal places, which give it 100 to 1,000 steps."""
    margin = OVERSHOOT * (high - low or abs(high) or 1)
    low, high = (0, variable.period) if variable.kind == "circular" else (low - margin, high + margin)
    digits = 2 - math.floor(math.log10(high - low))
    return {
        "min": round(low, digits),
        "max": round(high, digits),
        "step": 10.0**-digits,
        "data-digits": digits,
    }
