"""How many subjects, and what do a baseline and early stopping save?"""

from tsna_sdk import Design
from tsna_sdk.planning import Normal, plan

voucher, none = Normal(0, sd=150, correlation=0.6), Normal(0, sd=90, correlation=0.6)
for features in ({}, {"baseline": "yield_2025"}, {"baseline": "yield_2025", "early_stop": True}):
    # The plan replaces this design's budget.
    print(plan(voucher, none, confidence=0.95, gap=20, design=Design(budget=100, **features)), end="\n\n")
