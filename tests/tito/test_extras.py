from dataclasses import replace
from importlib import metadata

from tito.course import installed_course
from tito.extras import missing_extras


def test_a_lesson_names_the_packages_of_its_extra_that_are_missing(monkeypatch):
    lesson, installed = installed_course().lesson("mlops"), metadata.distributions
    assert missing_extras(lesson) is None
    monkeypatch.setattr(
        metadata,
        "distributions",
        lambda name: [] if name == "onnxruntime" else installed(name=name),
    )
    assert missing_extras(lesson).endswith("-m pip install onnxruntime")
    assert missing_extras(replace(lesson, extras=())) is None
