"""Regret curves as a figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

lazy from matplotlib.figure import Figure

from tsna_sdk.filesystem.files import PathLike, create_file, validate_output_path
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.html import replace_invalid_xml
from tsna_sdk.planning.simulator import Simulation


def save_regret_curves(curves: Mapping[str, Sequence[Simulation]], path: PathLike, *, overwrite: bool = False) -> Path:
    """Draw the curves from `compare_methods`.

    Args:
        curves: The simulations along a range of gaps, by method.
        path: An .svg, .png or .pdf file.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        InvalidInput: The extension is none of those.

    Example:
        >>> arms = planning.Normal(0, 3), planning.Normal(0, 1)
        >>> compared = planning.compare_methods(Design(budget=100), *arms, replications=100)
        >>> planning.save_regret_curves(compared.curves, "curves.svg").name
        'curves.svg'
    """
    target = validate_output_path(path, overwrite)
    file_format = target.suffix.lower().lstrip(".")
    if file_format not in ("svg", "png", "pdf"):
        raise InvalidInput(f"path must end in .svg, .png or .pdf, got {target.name}.")
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for index, (name, curve) in enumerate(curves.items()):
        gaps, regrets = [point.gap for point in curve], [point.regret for point in curve]
        axes.errorbar(
            gaps,
            regrets,
            [point.regret.error for point in curve],
            label=replace_invalid_xml(name),
            marker="os^"[index % 3],
            markersize=4,
        )
    axes.set(xlabel="Gap between the arms", ylabel="Regret", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with create_file(target, overwrite=overwrite) as temporary_path:
        figure.savefig(temporary_path, format=file_format, dpi=160)
    return target
