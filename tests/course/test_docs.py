import re
import subprocess
import sys
from pathlib import Path

import pytest

from tinytorch._support.fast.launching import NOTICE

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    page: page.read_text(encoding="utf-8") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
PROGRAMS = [
    pytest.param(code, id=page.name)
    for page, text in sorted(PAGES.items())
    for code in re.findall(r"```python\n((?:import|from) .*?)```", text, re.DOTALL)
]


@pytest.mark.slow
@pytest.mark.parametrize("code", PROGRAMS)
def test_each_whole_program_in_the_manual_runs(code, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.replace(NOTICE + "\n", "")) == (0, "")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
