import importlib
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def publish(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("publish")


def test_the_pages_and_the_picture_show_the_saved_results(publish):
    for path, text in publish.published().items():
        assert path.read_text("utf-8") == text, "run python benchmarks/publish.py"


def test_every_table_of_results_has_a_place_on_the_page(publish):
    page = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    places = {name for _, name, _, _ in publish.PLACE.findall(page)}
    assert {path.stem for path in publish.FOLDER.glob("*.json")} <= places


def test_a_new_measurement_replaces_its_row_everywhere(publish, monkeypatch, tmp_path):
    results = importlib.import_module("results")
    folder = shutil.copytree(results.FOLDER, tmp_path / "results")
    for module in (results, publish):
        monkeypatch.setattr(module, "FOLDER", folder)
    for ratios in ([4.0, 5.0, 6.0], [7.1, 7.3, 7.5]):
        for name in ("ResNet-18", "ResNet-18 in eval mode"):
            figures = {"Ours (ms)": 12.345, "Ratio": results.quartiles(ratios)}
            results.record("steps", name, figures)

    readme, page, picture = publish.published().values()
    assert "| 7.30; 7.30 |" in readme
    assert re.search(r"\| ResNet-18 \| 12\.3 \|.* 7\.30 \(7\.20 to 7\.40\)", page)
    assert "5.00 (4.50" not in page
    assert list(ElementTree.fromstring(picture).itertext()).count("7.30") == 2
