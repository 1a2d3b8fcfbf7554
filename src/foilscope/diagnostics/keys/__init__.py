"""Which options are right, as one posterior. Start with `posterior`, which states the model.

posterior    the model, and the loop that learns its priors and people's abilities
priors       the hypotheses about each key, and what is expected of an item beforehand
likelihood   the nested logit model of an item's answers under each hypothesis
wrong_rules  the answers that the model leaves out, since they follow a wrong rule and not ability
whole_key    faults of the key as a whole: it belongs to another test, or it has slipped by one item
"""

from foilscope.diagnostics.keys.posterior import KeyPosterior, key_posterior
from foilscope.diagnostics.keys.priors import distractors
from foilscope.diagnostics.keys.whole_key import mismatch_notes, slip_notes

__all__ = ["KeyPosterior", "distractors", "key_posterior", "mismatch_notes", "slip_notes"]
