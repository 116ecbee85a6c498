"""Interprets the value labels of a Stata or SPSS column."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.numbers import BOOLEAN_WORDS
from tsna_sdk.model.outliers import can_be_missing_code
from tsna_sdk.tables.names import simplify_name

# Searched for in a simplified label.
_NONRESPONSE = re.compile(
    "refus|declin(ed|es)?to|unknown|no(answer|response|reply|data)|nonresponse|prefernot|rathernot|inconclusive"
    "|indetermin|invalid|inapplicable|skipped|outofuniverse|losttofollow"
    "|(dont|doesnt|didnt|cant|couldnt|wont|not|unableto)(wantto|wishto)?(know|say|remember|recall|answer|choose|apply)"
    "|not(applicable|available|asked|ascertained|stated|reported|recorded|measured|tested|done|present|interviewed"
    "|found|reached|inuniverse)"
    "|nesaitpas|nesaispas|sansreponse|nonreponse|sansobjet|nosabe|nocontesta|noresponde|noaplica|rehus|naosabe|naosei"
    "|naorespondeu|naoseaplica|recus|weissnicht|keineangabe|verweigert|trifftnichtzu"
    "|^(missing.*|.*missing|dk|dkna|dknr|dkref|na|nr|niu|nsp|nsnc|nsnr|ref|declined|skip|blank|other|otherspecify"
    "|autre|otro|manquant)$"
)
_OTHER_LABELS = ("other", "otherspecify", "autre", "otro")
# These are a nonresponse at the end of a scale, but an answer in its middle.
_UNDECIDED = re.compile("notsure|unsure|noopinion|undecided")
_ZERO_LABEL = re.compile(
    r"(?i)(no|none|nothing|never|nil|zero|not at all|less|under|aucun\w*|jamais|ning\w+|nunca|nada)\b"
)
# Rating scales are often labeled only at their ends.
_COMMON_SCALE_MAXIMA = (5, 7, 10, 100)


def strip_code(label: str, code: object) -> str:
    """Return `label` without `code` before it, as Stata's `numlabel` adds it, or in brackets after it."""
    number = re.escape(str(code).removesuffix(".0"))
    return re.sub(rf"^[\[(]?{number}[\]).:=]\s*(?=\D)|(?<=\D)\s*[\[(]{number}[\])]$", "", label.strip())


def is_nonresponse_label(label: str) -> bool:
    """Return whether a category's label says that there was no answer. "Other" is an answer."""
    key = simplify_name(label)
    return bool(_NONRESPONSE.search(key)) and key not in _OTHER_LABELS


def find_nonresponse_codes(labels: Mapping[float, str], unlabeled: Collection[float]) -> set[float]:
    """Return the labeled codes that are probably not measurements, by their text or their position on the scale."""
    by_text = {code for code, label in labels.items() if _NONRESPONSE.search(simplify_name(label))}
    if not unlabeled and {0, 1} <= labels.keys() and labels.keys() - by_text <= {0, 1}:
        # "Not tested" and "Tested" are the two answers.
        by_text -= {0, 1}
    # A code that its label repeats, as in "7 or more", is a measurement at any position.
    quantities = {
        code for code, label in labels.items() if re.search(rf"(?<![\d.]){re.escape(format_exact(code))}(?!\d)", label)
    }
    codes = labels.keys() - by_text
    # A scale from -2 to 2 is labeled on both sides.
    by_value = {code for code in codes if can_be_missing_code(code) or (code < 0 and -code not in codes)} - quantities
    scale = sorted(codes - by_value)
    if unlabeled:
        off_scale = _find_codes_above(scale, unlabeled) | _find_codes_below(scale, unlabeled, labels)
    else:
        off_scale = _find_codes_after_gap(scale) | _find_non_boolean_codes(scale, labels)
    points = sorted({*scale, *unlabeled} - off_scale)
    undecided = {code for code in points[:1] + points[-1:] if _UNDECIDED.search(simplify_name(labels.get(code, "")))}
    return by_text | by_value | undecided | (off_scale - quantities)


def _find_codes_above(scale: list[float], unlabeled: Collection[float]) -> set[float]:
    """Return the labeled codes above the unlabeled values, unless they end a scale whose start is labeled."""
    max_unlabeled = max(unlabeled)
    higher_codes = [code for code in scale if code > max_unlabeled]
    lower_count = len(scale) - len(higher_codes)
    if not higher_codes or not lower_count:
        return set(higher_codes)
    if higher_codes[0] > max_unlabeled + 1 and higher_codes[0] not in _COMMON_SCALE_MAXIMA:
        return set(higher_codes)
    if lower_count == 1:
        return set(higher_codes[1:])
    return _find_codes_after_gap(sorted({*scale, *unlabeled})) & set(higher_codes)


def _find_codes_below(scale: list[float], unlabeled: Collection[float], labels: Mapping[float, str]) -> set[float]:
    """Return the only labeled code if it is below the unlabeled values, and does not mean zero, yes or no."""
    if len(scale) != 1 or scale[0] > min(unlabeled):
        return set()
    label = labels[scale[0]]
    return set() if _ZERO_LABEL.match(label) or label.casefold() in BOOLEAN_WORDS else set(scale)


def _find_non_boolean_codes(scale: list[float], labels: Mapping[float, str]) -> set[float]:
    """Return the other codes of a yes-or-no question. A code between yes and no makes the three a scale."""
    for pair in pairwise(scale):
        if {BOOLEAN_WORDS.get(labels[code].casefold()) for code in pair} == {0, 1}:
            return set(scale) - set(pair)
    return set()


def _find_codes_after_gap(scale: list[float]) -> set[float]:
    """Return the codes after the first gap that is over twice as wide as any before it."""
    gaps = [higher - lower for lower, higher in pairwise(scale)]
    max_gap = min(gaps, default=0)
    for index, gap in enumerate(gaps):
        if gap > 2 * max_gap:
            return set(scale[index + 1 :])
        max_gap = max(max_gap, gap)
    return set()


def map_boolean_labels(labels: Mapping[float, str]) -> dict[float, float]:
    """Return 1 or 0 for each code that is labeled yes or no."""
    return {
        code: BOOLEAN_WORDS[label.casefold()] for code, label in labels.items() if label.casefold() in BOOLEAN_WORDS
    }
