"""PyTorch's `hub`. It downloads weights here, and never code."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tinytorch
from tinytorch._support.base.unavailable import unavailable

load = unavailable("hub.load", "it would run downloaded code. Copy the model's file, and import it")
download_url_to_file = unavailable("hub.download_url_to_file", "use urllib.request.urlretrieve")


def get_dir() -> str:
    """PyTorch's folder of downloads, so that what either library has fetched serves both."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return str(Path(os.environ.get("TORCH_HOME", Path(cache, "torch")), "hub").expanduser())


def load_state_dict_from_url(
    url: str,
    model_dir: Any = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Download a file once, and `load` it.

    With `check_hash`, a name such as `model-1a2b3c4d.pth` gives the start of the file's SHA-256.
    """
    from tinytorch._support.data import downloads

    name = file_name or Path(urlsplit(url).path).name
    path = Path(model_dir or Path(get_dir(), "checkpoints"), name)
    if not path.exists():
        downloads.retrieve(url, path, None)
    if check_hash and (expected := re.search(r"-([0-9a-f]{8,})\.", path.name)):
        with path.open("rb") as file:
            if not hashlib.file_digest(file, "sha256").hexdigest().startswith(expected[1]):
                raise ValueError(f"{path} is not the file that was published: delete it")
    return tinytorch.load(path, map_location)
