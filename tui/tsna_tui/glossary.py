"""The glossary. The console's help shows it, and `tests/reference.py` writes it into the manual."""

# These apply only to a trial whose shares adapt.
PILOT_TERMS = {
    "Adaptive stage": "The second stage, in which arms with a larger SD get more subjects",
    "Neyman allocation": "Shares proportional to the arms' SDs, which minimize the standard error",
    "Pilot": "The first subjects, whose outcomes estimate each arm's SD",
    "Waiting": "The stage in which the pilot is full and its outcomes are pending",
    "ŵ": "The pilot's estimate of the treatments' Neyman share",
    "π̂": "The probability of treatment in the second stage",
}
TERMS = {
    "Adverse event": "A harm that a subject suffers during the trial, whatever its cause",
    "Alpha spending": "Dividing the 5% false-positive rate among planned interim analyses and the final analysis",
    "Arm": "A treatment or the control, and the subjects allocated to it",
    "Attrition": "The share of allocated subjects whose outcomes are missing",
    "Baseline": "A covariate: a variable measured before treatment that predicts the outcome",
    "Blinded": "A trial whose screens and reports hide the arms until it is unblinded",
    "Budget": "The sample size, in subjects or clusters. The money to spend is the funds",
    "Censored": "A time to event whose follow-up ended before any event",
    "Closed report": "An interim report that compares the arms, for the monitoring committee only",
    "Cluster": "A group, such as a village, that is allocated as one subject",
    "Complier effect": "The complier average causal effect (CACE): the effect on subjects who take a treatment only if "
    "they are allocated to it",
    "Conditional power": "The probability of a significant final result, given the data so far",
    "Confidence": "The probability, under a flat prior, that the chosen arm is the best",
    "Confidence interval": "The range of effects that the data support. A 95% CI excludes 0 when p is below 0.05",
    "Doubt": "A warning that attrition or heavy tails make the confidence interval unreliable",
    "Effect": "The treatment's mean outcome minus the control's",
    "Fingerprint": "A hash of the log, which can later prove that the log was not rewritten",
    "Follow-up": "The stage in which enrollment is over and outcomes are pending",
    "Gap": "The effect size that a plan assumes, beyond any margin",
    "Harm": "A secondary outcome whose whole confidence interval favors the control",
    "Hazard ratio": "The treatment's event rate divided by the control's, among subjects still at risk",
    "Holm": "A method that adjusts p-values for testing several outcomes",
    "Home": "The trial's main file, which has the seed and merges the site files",
    "ICC": "Intraclass correlation: the share of the outcome's variance that is between clusters",
    "Intention to treat": "Comparing subjects by allocated arm, whatever treatment they received",
    "Interim analysis": "A comparison of the arms before the trial finishes",
    "Kit": "A numbered package that conceals a subject's arm at a sealed site",
    "Lee bounds": "The lowest and highest effects that unequal attrition could hide",
    "Look": "An automatic interim analysis that can drop an arm or stop the trial",
    "Margin": "The effect that a treatment must exceed to be chosen. A negative margin tests non-inferiority",
    "Method": "The allocation rule. field: Neyman allocation with shrinkage and permuted blocks. "
    "paper: Kato's Algorithm 1. balanced: fixed shares",
    "Minimization": "Allocation by a biased coin that keeps the arms balanced on baselines",
    "Missing": "An outcome that is no longer expected",
    "Noisier": "Having a larger SD. A noisier arm is not better or worse",
    "Pending": "An outcome that is expected but not yet recorded",
    "Period": "Subjects who were allocated at the same shares. Arms are compared within periods",
    "Permuted blocks": "Short shuffled sequences of arms, which keep the arms' sizes close to their shares",
    "Power": "The probability of a significant result at a given effect size",
    "Regret": "The expected loss from choosing an arm that is not the best",
    "RMST": "Restricted mean survival time: the mean number of event-free days up to a fixed horizon",
    "Roster": "A table of subjects to allocate together",
    "SD": "Standard deviation: how much outcomes vary. The variance is its square",
    "SE": "Standard error: how much an estimate would vary between repeated trials",
    "Sealed": "A site file that has kit numbers in place of arms",
    "Seed": "The secret number that determines every draw",
    "Share": "The probability that a subject is allocated to an arm",
    "Slot": "An allocation that is drawn in advance and reserved for a site",
    "Stratum": "A group, such as a region, within which subjects are randomized",
    "Subject": "The unit that is allocated, such as a person, a plot or a cluster",
    "Take-up": "Whether a subject received a treatment",
    "Visit": "The outcomes that are due at the same time after allocation",
    "Void": "A subject who was allocated in error, and is not counted",
    "Wave": "The part of a roster that is allocated at one time",
    "Withdrawn": "A subject who left the trial, and counts toward attrition",
}


def list_terms(*, has_pilot: bool = True) -> list[tuple[str, str]]:
    """List each term with its definition in alphabetical order, without `PILOT_TERMS` unless `has_pilot`."""
    terms = TERMS | PILOT_TERMS if has_pilot else TERMS
    return sorted(terms.items(), key=lambda entry: entry[0].casefold())
