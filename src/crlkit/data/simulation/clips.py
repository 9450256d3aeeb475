"""Counterfactual clips: an episode's noise, replayed after an intervention at a chosen frame."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.interventions import Do, parse_do, resolve
from crlkit.data.dataset import Dataset
from crlkit.data.designs.base import Draw
from crlkit.data.simulation.simulator import simulator_for
from crlkit.scm.model import with_values


def counterfactual_clip(
    data: Dataset, episode: int, do: Do, *, frame: int = 0, hold: bool = False
) -> Dataset:
    """The rows of an episode of generated data, as they would have been under `do` at `frame`.

    A global variable keeps its new value to the end. A per-frame one is set in that frame and then follows
    its mechanism again, unless `hold` is true. Values are in the scene's units, or changes such as "+=1".
    """
    simulator = simulator_for(data) if "time" in data.table else None
    if simulator is None:
        raise CrlkitError(
            "A counterfactual clip needs clips from `crlkit generate`, loaded without --stride."
        )
    table = data.table[data.table["instance"] == episode].reset_index(drop=True)
    if table.empty:
        raise CrlkitError(f"The data has no episode {episode}. Choose one from its `instance` column.")
    time, scm = table["time"].to_numpy(), simulator.scm
    if frame not in time:
        raise CrlkitError(f"The clip has no frame {frame}. Choose from 0 to {time.max()}.")
    draw, held = Draw.from_table(table, scm), {}
    own = simulator.design.evaluate(simulator.scene, scm, draw)
    for name, value in parse_do(do, scm.mechanisms).items():
        variable = scm.mechanism(name).variable
        during = time >= frame if hold or not variable.per_frame else time == frame
        held[name] = np.where(during, resolve(variable, value, own[name]), np.nan)
    draw = replace(draw, interventions=with_values(draw.interventions, held))
    values = simulator.design.evaluate(simulator.scene, scm, draw)
    factors = {f"factor/{name}": values[name] for name in data.names}
    table = pd.DataFrame(dict(table.items()) | factors | draw.columns(scm))
    description = replace(data.description, source="", options={}, fingerprint="", checksum="")
    return Dataset(description, table, simulator.observe(values, draw.view))
