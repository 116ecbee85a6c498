"""The public facade. It validates arguments, and turns them into commands and queries."""

from tsna_sdk.experiment.facade import Experiment

__all__ = ["Experiment"]
