"""A result in one sentence."""

from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_estimate, format_number, join_words
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import MIN_CLEAR_CONFIDENCE, Recommendation

_DOUBT_CLAUSES = {
    "attrition": "the arms lost unequal shares of their outcomes, enough to reverse the choice",
    "heavy_tails": "a few extreme outcomes dominate the effect",
}


def format_result(
    design: Design, outcome: Outcome, result: Recommendation, advantage: float | None, closest_rival: str
) -> str:
    """State the result. `advantage` is the best treatment's lead over the control, net of its margin."""
    is_primary = outcome.name == design.primary.name
    if result.effect is None or advantage is None:
        if empty_arms := [arm for arm, mean in result.means.items() if mean is None]:
            cause = f"there are no outcomes in {join_words(empty_arms, 'or')} to compare"
        else:
            cause = "no period has outcomes in both a treatment and the control"
        return format_no_result(design, outcome, cause)
    margin = design.margins[design.arms.index(result.treatment)] if is_primary else 0.0
    reason = _format_reason(design, outcome, result, advantage, margin)
    if advantage and result.probability_best is not None and result.probability_best < MIN_CLEAR_CONFIDENCE:
        has_two_arms = len(design.arms) == 2
        reason += (
            ", but the arms are too close to call"
            if has_two_arms
            else f", but {closest_rival} is too close to rule out"
        )
    if result.doubts:
        doubts = "; also, ".join(_DOUBT_CLAUSES[doubt] for doubt in result.doubts)
        return f"This result is in doubt: {doubts}. As it stands, it favors {result.arm}: {reason}."
    if is_primary:
        return f"Choose {result.arm}: {reason}."
    return f"This outcome favors {result.arm}: {reason}. The choice rests on {design.primary.name} alone."


def format_no_result(design: Design, outcome: Outcome, cause: str) -> str:
    """State that `outcome` has no result, with the clause `cause`."""
    opening = "No recommendation" if outcome.name == design.primary.name else f"No result on {outcome.name}"
    return f"{opening}: {cause}."


def format_effect_unit(outcome: Outcome) -> str:
    """Return the text that follows an effect in a sentence, once it is multiplied by the outcome's `effect_scale`."""
    unit = outcome.model.effect_unit or outcome.unit
    return f" {unit}" if unit else ""


def _format_reason(design: Design, outcome: Outcome, result: Recommendation, advantage: float, margin: float) -> str:
    effect, has_several_treatments = result.effect or 0.0, len(design.arms) > 2
    if advantage == 0 and result.arm == design.control:
        tied_arms = f"it and {result.treatment}" if has_several_treatments else "the arms"
        return f"{tied_arms} are tied{' at the margin' if margin else ''}, and a tie goes to the control"
    subject = str(result.treatment)
    if result.arm == result.treatment:
        subject = "it"
    elif has_several_treatments:
        subject = f"the best treatment, {subject},"
    scale = outcome.model.effect_scale
    name, unit = outcome.estimand_label, format_effect_unit(outcome)
    size = format_estimate(scale * abs(effect), scale * (result.precision or 0))
    change = f"{subject} {'raises' if effect > 0 else 'lowers'} {name} by an estimated {size}{unit}"
    if effect == 0:
        change = f"{subject} leaves {name} unchanged"
    is_improvement = effect * outcome.direction > 0
    if margin > 0 and is_improvement:
        change += f", {'beyond' if advantage > 0 else 'short of'} the margin of {format_number(margin * scale)}"
    elif margin < 0 and not is_improvement:
        relation = "within" if advantage > 0 else "beyond"
        change += f", {relation} the non-inferiority margin of {format_number(-margin * scale)}"
    return change
