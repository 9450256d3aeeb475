"""TDRL (Yao, Chen and Zhang, NeurIPS 2022).

    encoder   q(z_t | x_t)
    decoder   x̂_t = g(z_t)
    prior     p(z_t | z_{t−L:t−1}) = Π_i p(z_{t,i} | z_{t−L:t−1})

This is the model for stationary dynamics, without parts that change between domains. CausalVerse's program
decodes a window of codes and adds two terms on its features; this one decodes each frame from its own codes.
"""

from crlkit.methods.sequential import SequentialVae


class Tdrl(SequentialVae):
    """A sequential VAE whose codes are independent given the frames before."""

    name = "tdrl"
    identifies = (
        "Each variable up to order and a monotone map, if a frame determines them, they are independent "
        "given the past, and the past changes more than the mean of Gaussian noise."
    )
