from crlkit.cli.shared import DataFlags, JsonFlag, PluginFlag, given, output, print_json, users_code
from crlkit.evaluation.evaluate import evaluate


def command(
    run_or_encoder: str,
    data: str | None = None,
    /,
    *,
    split: str = "test",
    protocol: str = "default",
    metrics: str | None = None,
    no_context: bool = False,
    counterfactual_rows: int | None = None,
    seed: int = 0,
    device: str = "auto",
    as_json: JsonFlag = False,
    plugin: PluginFlag = (),
    options: DataFlags = None,
) -> None:
    """Score a run or any encoder on a dataset.

    Parameters
    ----------
    run_or_encoder
        A run folder, module:name, or a pretrained model such as hf://facebook/dinov2-small.
    data
        By default, the data that the run was trained on.
    split
        train, validation, test or all.
    protocol
        default, or a published program's: causalverse, causalverse-video, icm-vae.
    metrics
        Some of mcc,r2,dci,irs.
    no_context
        Leave out chance levels, ceilings and intervals.
    counterfactual_rows
        Edits that test each variable: by default 64 to 256, by their size. 0 for none.
    """
    with users_code(plugin):
        evaluation = evaluate(
            run_or_encoder,
            data,
            split=split,
            protocol=protocol,
            metrics=metrics,
            context=not no_context,
            counterfactual_rows=counterfactual_rows,
            seed=seed,
            device=device,
            **given(options),
        )
    if as_json:
        print_json(evaluation.to_dict())
    else:
        output.print(evaluation)
