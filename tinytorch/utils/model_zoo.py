"""The older name of `hub.load_state_dict_from_url`."""

from tinytorch import hub

load_url = hub.load_state_dict_from_url
