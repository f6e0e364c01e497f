"""A private part of PyTorch that some packages import. It can only be imported here."""

from tinytorch._support.base.unavailable import unavailable

_REASON = "it is a private part of PyTorch"
tree_flatten = unavailable("utils._pytree.tree_flatten", _REASON)
tree_unflatten = unavailable("utils._pytree.tree_unflatten", _REASON)
tree_map = unavailable("utils._pytree.tree_map", _REASON)
