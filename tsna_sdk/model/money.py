"""Amounts of money, which are floats in the units of a design's `cost`."""


def round_money(amount: float) -> float:
    """Remove the float error of a sum of costs, so that 3 subjects at 0.1 cost 0.3."""
    return float(f"{amount:.12g}")


def format_money(amount: float) -> str:
    """Format `amount` with thousands separators, and with decimals only if it has any."""
    text = f"{amount:,.2f}" if abs(amount) >= 1 or not amount else f"{amount:.3g}"
    return text.removesuffix(".00")
