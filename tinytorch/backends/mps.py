"""Whether Apple's GPU can be used. It cannot."""

from tinytorch.cuda import is_available

is_built = is_available
