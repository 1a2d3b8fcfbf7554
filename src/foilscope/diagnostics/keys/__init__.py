"""Which options are right, as one posterior.

hypotheses   what may be true of an item
likelihood   the nested logit model of its answers under each
priors       what is expected beforehand, learnt from the whole test
posterior    the loop that joins them
wrong_rules  the answers that the model leaves out, since they follow a rule and not ability
mismatch     whether the key as a whole belongs to another test
"""

from foilscope.diagnostics.keys.hypotheses import MIN_ITEMS, MIN_PERSONS
from foilscope.diagnostics.keys.mismatch import Mismatch, key_mismatch
from foilscope.diagnostics.keys.posterior import KeyPosterior, key_posterior

__all__ = ["MIN_ITEMS", "MIN_PERSONS", "KeyPosterior", "Mismatch", "key_mismatch", "key_posterior"]
