"""Messages that keep their advice as data, so that each front end can word it in its own terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Remedy:
    """A step that would get past an error: another call, or the same call with other options.

    Attributes:
        call: The name of the SDK call to make, or None for the call that failed.
        options: Its keyword arguments. A value of `...` is for the user to fill in.

    Example:
        >>> print(Remedy("close_pilot", {"reason": ...}))
        close_pilot(reason=...)
        >>> print(Remedy(None, {"missing": ["-999"]}))
        missing=['-999']
    """

    call: str | None
    options: Mapping[str, object]

    def __str__(self) -> str:
        keywords = ", ".join(f"{name}={'...' if value is ... else repr(value)}" for name, value in self.options.items())
        return f"{self.call}({keywords})" if self.call else keywords


def suggest_options(**options: object) -> Remedy:
    """Return the remedy of repeating the failed call with `options`."""
    return Remedy(None, options)


def suggest_call(name: str, /, **options: object) -> Remedy:
    """Return the remedy of making the call `name` with `options`."""
    return Remedy(name, options)


class Message(str):
    """Text that contains remedies. As a plain string, it formats them as Python calls.

    Args:
        parts: Text, remedies and other messages, in reading order.

    Example:
        >>> message = Message("Name it with ", Remedy(None, {"sheet": ...}), ".")
        >>> print(message)
        Name it with sheet=....
        >>> message.worded(lambda remedy: "the Sheet field")
        'Name it with the Sheet field.'
    """

    parts: tuple[str | Remedy, ...]

    def __new__(cls, *parts: object) -> Self:
        flat: list[str | Remedy] = []
        for part in parts:
            piece = part if isinstance(part, Remedy) else str(part)
            flat += piece.parts if isinstance(piece, Message) else [piece]
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = tuple(flat)
        return message

    def __str__(self) -> str:
        # Itself, so that the remedies survive `str(error)` and `str(problem)`.
        return self

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        """The remedies, in the order that the text names them."""
        return tuple(part for part in self.parts if isinstance(part, Remedy))

    def worded(self, word: Callable[[Remedy], str]) -> str:
        """Put the message in a front end's own terms.

        Args:
            word: Gives the text for one remedy.

        Returns:
            The message as plain text.

        Example:
            >>> Message("Use ", Remedy("verify", {}), ".").worded(lambda remedy: f"tsna {remedy.call}")
            'Use tsna verify.'
        """
        return "".join(word(part) if isinstance(part, Remedy) else part for part in self.parts)
