"""Sphinx's settings. Maths becomes MathML here, so that a page needs no script or font server."""

import os
from html import escape
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

from tito.site.maths import mathml

project = html_title = os.environ.get("SITE_NAME", "Course")
extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 6
html_theme = "furo"
html_static_path = ["_static"]
html_extra_path = ["_extra"]
html_css_files = ["course.css"]
html_math_renderer = "mathml"
html_search_scorer = os.path.abspath("_static/scorer.js")
html_show_search_summary = False  # it fetches each page, which a browser refuses without a server
html_copy_source = html_show_copyright = html_use_index = html_domain_indices = False
smartquotes = False
toc_object_entries_show_parents = "hide"

KIND = os.environ.get("SITE_KIND", "students")
if KIND == "instructors":
    html_title += ", for instructors"
    html_theme_options = {"announcement": "<b>Instructors only:</b> this site has solutions"}
if KIND == "slides":
    extensions.append("sphinx_revealjs")
    templates_path = ["_templates"]
    revealjs_static_path = ["_static"]
    revealjs_style_theme = "slides.css"
    revealjs_script_conf = {
        **{"width": "100%", "height": "100%", "minScale": 1, "maxScale": 1, "margin": 0.08},
        **{"hash": True, "transition": "none", "navigationMode": "linear"},
    }


class Alias(SphinxDirective):
    """`{alias} NAME TARGET` has search find TARGET's entry under NAME too."""

    required_arguments = 2

    def run(self) -> list[nodes.Node]:
        domain: Any = self.env.get_domain("py")
        target = domain.objects[self.arguments[1]]
        domain.note_object(self.arguments[0], target.objtype, target.node_id)
        return []


def _typeset(writer: Any, node: nodes.Element) -> None:
    latex, is_block = node.astext(), isinstance(node, nodes.math_block)
    try:
        html = mathml(latex, "block" if is_block else "inline")
    except ValueError as error:
        formula = " ".join(latex.split())
        logging.getLogger(__name__).warning(f"${formula}$: {error}.", location=node)
        html = f"<code>{escape(latex)}</code>"
    writer.body.append(f'<div class="formula">{html}</div>' if is_block else html)
    raise nodes.SkipNode


def _unlink_annotations(app: Any, page: nodes.document) -> None:
    """Sphinx would take `int` for `Tensor.int`, and one lesson's `Size` for another's."""
    for signature in page.findall(addnodes.desc_signature):
        for link in list(signature.findall(addnodes.pending_xref)):
            link.replace_self(link.children)


def _quick_menu(app: Any, name: str, template: str, context: dict[str, Any], page: Any) -> None:
    """For each page's menu, Sphinx would copy every other page's headings, and then drop them."""
    env, menu = app.env, context["toctree"]

    def of_titles(**options: Any) -> str:
        own = env.metadata.copy()
        env.metadata |= {x: {"tocdepth": 1} for x in env.found_docs - env.toctree_includes.keys()}
        try:
            return str(menu(**options))
        finally:
            env.metadata = own

    context["toctree"] = of_titles


def _unlisted(app: Any, name: str, template: str, context: dict[str, Any], page: Any) -> None:
    context["metatags"] = context.get("metatags", "") + '<meta name="robots" content="noindex">'


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_typeset, None), (_typeset, None))
    app.add_directive("alias", Alias)
    app.connect("doctree-read", _unlink_annotations)
    app.connect("html-page-context", _quick_menu, priority=400)  # before the theme's
    if KIND != "students":
        app.connect("html-page-context", _unlisted)
