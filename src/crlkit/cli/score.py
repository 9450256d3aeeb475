"""`crlkit score`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from pydantic import TypeAdapter

from crlkit.cli.shared import JsonFlag, output, print_json, users_code
from crlkit.core.errors import CrlkitError
from crlkit.core.files import claiming
from crlkit.core.settings import Names
from crlkit.metrics.scoring import score


def command(
    factors: str,
    codes: str,
    /,
    *,
    metrics: tuple[str, ...] = (),
    protocol: str = "default",
    context: Annotated[bool, Parameter(negative="--no-context")] = True,
    seed: int = 0,
    groups: str | None = None,
    variables: tuple[str, ...] = (),
    categorical: tuple[str, ...] = (),
    circular: tuple[str, ...] = (),
    top: int = 4,
    report: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Score codes against true factors.

    Args:
        factors: The truth, a row per sample: .npy, .npz:KEY, .csv, .tsv, .xlsx, .parquet, .safetensors, .pt.
        codes: The representation, in any of the same forms.
        metrics: Names from `crlkit list metrics`, such as mcc,mig,sap. By default mcc,r2,dci,irs, or all
            that the protocol has.
        protocol: default, or a published program's: causalverse, causalverse-video, icm-vae,
            disentanglement-lib.
        context: Add chance levels, ceilings, intervals and warnings about the data.
        seed: Fixes every split and shuffle.
        groups: The column (or a file of ids) whose rows stay on one side of a split.
        variables: Name or choose the factor columns: a,b,c.
        categorical: Factors whose numbers are categories.
        circular: Factors that wrap around, each as NAME or NAME:PERIOD.
        top: How many factors count in the MCC of causalverse-video.
        report: Also write this HTML page, with matrices and scatter plots.
    """
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise CrlkitError(f"--report writes a web page, but got {report}. End the name with .html.")
    with claiming("score", [report], inputs=[factors, codes]):
        with users_code():
            scores = score(
                factors,
                codes,
                metrics=_names(metrics) or None,
                protocol=protocol,
                context=context,
                seed=seed,
                groups=groups,
                variables=_names(variables) or None,
                categorical=_names(categorical),
                circular=_names(circular),
                top=top,
            )
        if json:
            print_json(scores.to_dict())
        else:
            output.print(scores)
        if report:
            from crlkit.core.progress import say
            from crlkit.report.page import write_page
            from crlkit.report.scores import score_sections

            subtitle = f"{Path(codes).name} against {Path(factors).name}"
            write_page(report, "Scores", score_sections(scores), subtitle=subtitle)
            say(f"Wrote {report}")


def _names(flags: tuple[str, ...]) -> list[str]:
    return [name for flag in flags for name in TypeAdapter(Names).validate_python(flag)]
