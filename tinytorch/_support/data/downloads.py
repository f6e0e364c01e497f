"""Where public data sets are. Each file is checked against its published checksum, and kept."""

import os
from pathlib import Path
from typing import NamedTuple


class Download(NamedTuple):
    url: str
    checksums: dict[str, str]  # by file name


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar-10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "shakespeare": Download(
        "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/",
        {"input.txt": "sha256:86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"},
    ),
}


def fetch(source: Download, folder: Path, *files: str) -> None:
    """Make the folder hold these files, or else all of the source's. An archive is unpacked."""
    url, checksums = source
    for file in files or checksums:
        retrieve(url + file, folder / file, checksums[file])


def retrieve(url: str, path: Path, checksum: str | None) -> None:
    """Download one file, unless it is there with this checksum."""
    import pooch
    from requests import RequestException  # comes with pooch

    pooch.get_logger().setLevel("WARNING")
    if not path.exists():
        print(f"Downloading {url} to {path.parent}", flush=True)
    unpack = pooch.Untar(extract_dir=".") if path.name.endswith(".tar.gz") else None
    download = pooch.HTTPDownloader(progressbar=os.isatty(2), timeout=30)
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, unpack, download)
    except OSError as error:
        kind = ConnectionError if isinstance(error, RequestException) else OSError
        raise kind(
            f"{url} could not be downloaded to {path.parent}. Check the connection, or get "
            f"the file in another way and put it there. The cause: {error}"
        ) from None
    except ValueError as error:
        raise ValueError(f"the download of {url} is corrupt. {error}") from None
