"""A method's loss as fused kernels, and on a GPU as CUDA graphs."""

from typing import Any

import torch
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Batch, Loss
from crlkit.nn.layers import has_bfloat16


def compiled_loss(module: nn.Module, plain: Loss, **arguments: Any) -> Loss:
    """`arguments` go to `torch.compile`."""
    from torch._dynamo.exc import BackendCompilerFailed

    torch.compiler.assume_constant_result(has_bfloat16)
    # With `fallback_random`, noise is drawn as it is without compiling.
    options: dict[str, Any] = {
        "fallback_random": True,
        "triton.cudagraphs": next(module.parameters()).is_cuda,
    }
    compiled = torch.compile(plain, dynamic=False, options=options, **arguments)

    def loss(batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        try:
            return compiled(batch, progress)
        except BackendCompilerFailed as error:
            reason = str(error.inner_exception).strip().partition("\n")[0]
            raise CrlkitError(f"Compiling failed: {reason}. Leave out --compile, and add --force.") from None

    return loss
