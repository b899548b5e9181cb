"""White-box attacks, which follow the model's gradient. Importing them registers them.

Each attack has a file of its own, and `steps` holds what they share.
"""

from adversarium.robustness.whitebox import fgsm, pgd, apgd, each_class, ddn, fmn  # noqa: F401, I001
