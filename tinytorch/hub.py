"""PyTorch's `hub`, which downloads code and weights. It can only be imported here."""

from tinytorch._support.base.unavailable import unavailable

_REASON = "download the weights yourself, and read them with torch.load"
load = unavailable("hub.load", _REASON)
load_state_dict_from_url = unavailable("hub.load_state_dict_from_url", _REASON)
download_url_to_file = unavailable("hub.download_url_to_file", _REASON)
