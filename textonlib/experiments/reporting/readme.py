"""Write the recorded results into the README and the overview notebook. Run it with ``-m``."""

import re

import nbformat

from textonlib._utils.paths import ROOT
from textonlib.experiments.recorded import load_recorded_results
from textonlib.experiments.reporting.summary import (
    build_findings,
    render_agreement_plot,
    summarise_agreement,
)


def update_generated_sections(markdown: str) -> str:
    """Regenerate the text from ``<!-- answer -->`` or ``<!-- scoreboard -->`` to its end marker."""
    results = load_recorded_results()
    summary = summarise_agreement(results).table
    rows = [summary.columns, ["---"] * summary.shape[1], *summary.itertuples(index=False)]
    sections = {
        "answer": [f"- **{headline}** {detail}" for headline, detail in build_findings(results)],
        "scoreboard": [f"| {' | '.join(map(str, row))} |" for row in rows],
    }

    def render_section(match: re.Match[str]) -> str:
        return "\n".join([f"<!-- {match[1]} -->", "", *sections[match[1]], "", "<!-- end -->"])

    return re.sub(r"(?s)<!-- (answer|scoreboard) -->.*?<!-- end -->", render_section, markdown)


def main() -> None:
    """Update the README, its figure, and the first cell of the overview notebook."""
    readme_path = ROOT / "README.md"
    readme_path.write_text(update_generated_sections(readme_path.read_text("utf-8")), "utf-8")
    overview_path = ROOT / "notebooks" / "00_overview.ipynb"
    overview = nbformat.read(overview_path, as_version=4)
    overview.cells[0].source = update_generated_sections(overview.cells[0].source)
    nbformat.write(overview, overview_path)
    (ROOT / "docs" / "agreement.png").write_bytes(render_agreement_plot(load_recorded_results()))


if __name__ == "__main__":
    main()
