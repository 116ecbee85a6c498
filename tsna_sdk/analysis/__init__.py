"""The analysis of a trial, from columns of data: one regression, and the inference that rests on it."""
