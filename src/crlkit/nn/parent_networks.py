"""Networks that see a variable's parents only."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from crlkit.nn.blocks import Blocks
from crlkit.nn.layers import apply_chosen, batched_mlp, zero_last_layer


class ParentNetworks(nn.Module):
    """For each variable, `copies` separate networks with `outputs` numbers for each code. They start at zero.

    They take the graph at each call, so that it can be learned.
    """

    slot: Tensor

    def __init__(
        self,
        blocks: Blocks,
        width: int,
        copies: int = 1,
        outputs: int = 1,
        activation: Callable[[], nn.Module] = nn.SiLU,
        shared: bool = False,
    ) -> None:
        """With `shared`, each copy is one network for all variables, with outputs between 0 and 1."""
        super().__init__()
        self.blocks, self.copies, self.outputs, widest = blocks, copies, outputs, max(blocks.widths)
        slots = [index * widest + code for index, size in enumerate(blocks.widths) for code in range(size)]
        self.register_buffer("slot", torch.tensor(slots), persistent=False)
        widths, self.shared = (blocks.size, width, width, widest * outputs), shared
        self.networks = batched_mlp(
            copies * (1 if shared else len(blocks.widths)), *widths, activation=activation
        )
        if not shared:
            zero_last_layer(self.networks)

    @torch.no_grad()
    def scale_for(self, parents: Tensor) -> None:
        """Scale the first layers for the few inputs that each network has, not for all that are masked."""
        if not self.shared:
            inputs = parents[:, self.blocks.owner].sum(1).clamp(1).repeat(self.copies)
            self.networks[0].get_parameter("weight").mul_((self.blocks.size / inputs).sqrt()[:, None, None])

    def forward(self, codes: Tensor, parents: Tensor, chosen: Tensor | None = None) -> Tensor:
        """(batch, codes) to (copies, batch, codes, outputs).

        `parents` is (child, parent), or (child, batch, parent) to give each row its own graph. With `chosen`,
        only those variables are sure to be computed.
        """
        count = len(parents)
        inputs = codes * parents.view(count, -1, count).index_select(2, self.blocks.owner)
        if self.shared:
            output = self.networks(inputs.flatten(0, 1).expand(self.copies, -1, -1)).sigmoid()
        elif chosen is None:
            output = self.networks(inputs.repeat(self.copies, 1, 1))
        else:
            every = torch.cat([chosen + copy * count for copy in range(self.copies)])
            some = apply_chosen(self.networks, inputs[chosen].repeat(self.copies, 1, 1), every)
            output = some.new_zeros(self.copies * count, *some.shape[1:]).index_copy(0, every, some)
        output = output.view(self.copies, count, len(codes), -1).transpose(1, 2)
        return output.reshape(self.copies, len(codes), -1, self.outputs)[:, :, self.slot]
