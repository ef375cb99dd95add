"""Kedro-Viz's HTML page, as both the export and the live server send it."""

import re
from pathlib import Path

from jinja2 import Template

from dayzero.lineage.records import RunRecord

REPORT_DATASET = "report"
REPORT_FILE = "report.html"
REPORT_LINK = f"[Open the whole report]({REPORT_FILE})"  # Previews are Markdown.
_WEB_FONTS = re.compile(r"<link[^>]*fonts\.g[^>]*>")


def customise_page(html: str, run: RunRecord | None, has_report: bool, base: str = "./") -> str:
    """Return Kedro-Viz's page without web fonts, and with dayzero's defaults and caption.

    Args:
        html: The page as Kedro-Viz ships it.
        run: The run that the caption names.
        has_report: Whether the caption links to the report.
        base: The site's root, relative to the page.
    """
    template = Template(
        Path(__file__).with_name("page.html.jinja").read_text("utf-8"), autoescape=True
    )
    additions = template.render(run=run, report_file=has_report and REPORT_FILE)
    html = _WEB_FONTS.sub("", html).replace("<head>", f'<head><base href="{base}">')
    return html.replace("</body>", f"{additions}</body>")
