"""Python runs this as it starts, for a folder whose name PYTHONPATH would split in two."""

import os
import sys

sys.path.insert(0, os.environ["TITO_PACKAGE_FOLDER"])
