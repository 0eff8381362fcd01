"""Render the Jinja templates, including a self-contained HTML page."""

import base64
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2

#: An element type and its content:
#:
#: - "heading", "subheading", "text", "warning" or "code": a string
#: - "contents": None; rendered as a list of links to the headings
#: - "table": a `textonlib.rendering.tables.CaptionedTable`
#: - "records": the same, but on a narrow screen each row wraps and repeats the column names
#: - "plot" or "thumbnail": the bytes of an SVG or PNG file, and a description
#: - "links": relative paths, or (path, text) pairs
#: - "list": strings
PageElement = tuple[str, Any]


def _to_data_uri(image_bytes: bytes) -> str:
    subtype = "png" if image_bytes.startswith(b"\x89PNG") else "svg+xml"
    return f"data:image/{subtype};base64,{base64.b64encode(image_bytes).decode()}"


@cache
def load_template(name: str) -> "jinja2.Template":
    """Return a template from the ``templates`` directory, with autoescaping enabled."""
    import jinja2  # Deferred, so that writing a CSV file does not import it.

    loader = jinja2.PackageLoader("textonlib.rendering")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["to_data_uri"] = _to_data_uri
    return environment.get_template(name)


def render_page(title: str, elements: Iterable[PageElement]) -> str:
    """Return an HTML page in which all text is escaped and all images are embedded."""
    return load_template("page.html.j2").render(title=title, elements=list(elements))
