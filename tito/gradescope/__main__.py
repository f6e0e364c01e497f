import sys
from pathlib import Path

from tito.gradescope.autograder import prepare, run

(prepare if sys.argv[2:] == ["--prepare"] else run)(Path(sys.argv[1]).resolve())
