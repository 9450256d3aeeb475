"""Learn causal variables from images and video, score any encoder, and draw counterfactuals."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load on first use, so that scoring arrays never imports PyTorch.
if TYPE_CHECKING:
    from crlkit.bench.runner import run_bench as run_bench
    from crlkit.core.discovery import load_plugin as load_plugin
    from crlkit.core.errors import CrlkitError as CrlkitError
    from crlkit.core.graph import Graph as Graph
    from crlkit.core.variables import Variable as Variable
    from crlkit.data.dataset import Dataset as Dataset
    from crlkit.data.loading import load_data as load_data
    from crlkit.data.simulation.clips import counterfactual_clip as counterfactual_clip
    from crlkit.data.simulation.generation import generate as generate
    from crlkit.evaluation.evaluate import evaluate as evaluate
    from crlkit.evaluation.inspection import inspect as inspect
    from crlkit.methods.base import Batch as Batch
    from crlkit.methods.base import Method as Method
    from crlkit.methods.base import MethodSettings as MethodSettings
    from crlkit.methods.base import Task as Task
    from crlkit.metrics.base import Estimate as Estimate
    from crlkit.metrics.base import Metric as Metric
    from crlkit.metrics.results import Scores as Scores
    from crlkit.metrics.scoring import score as score
    from crlkit.nn.decoders.base import Decoder as Decoder
    from crlkit.pipeline import train as train
    from crlkit.runs.run import Run as Run
    from crlkit.runs.run import load_run as load_run
    from crlkit.scenes.base import Scene as Scene
    from crlkit.scm.model import SCM as SCM
    from crlkit.scm.model import Intervention as Intervention
    from crlkit.scm.model import Mechanism as Mechanism
    from crlkit.structure.learning import learn_graph as learn_graph

_HOMES = {
    "Batch": "methods.base",
    "CrlkitError": "core.errors",
    "Dataset": "data.dataset",
    "Decoder": "nn.decoders.base",
    "Estimate": "metrics.base",
    "Metric": "metrics.base",
    "Scores": "metrics.results",
    "Graph": "core.graph",
    "Intervention": "scm.model",
    "Mechanism": "scm.model",
    "Method": "methods.base",
    "MethodSettings": "methods.base",
    "Run": "runs.run",
    "SCM": "scm.model",
    "Scene": "scenes.base",
    "Task": "methods.base",
    "Variable": "core.variables",
    "counterfactual_clip": "data.simulation.clips",
    "evaluate": "evaluation.evaluate",
    "generate": "data.simulation.generation",
    "inspect": "evaluation.inspection",
    "learn_graph": "structure.learning",
    "load_data": "data.loading",
    "load_plugin": "core.discovery",
    "load_run": "runs.run",
    "run_bench": "bench.runner",
    "score": "metrics.scoring",
    "train": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crlkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"crlkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
