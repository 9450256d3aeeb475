"""Data from scenes: generating it, and drawing its rows again under an intervention."""

from crlkit.data.simulation.simulator import Simulator, simulator_for

__all__ = ["Simulator", "simulator_for"]
