"""MkDocs hooks that bring files from outside docs/ into the site.

The pages link to each other by their paths in the repository, so that they also read well there.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LISTINGS = {
    path: f"source/{path.relative_to(ROOT).as_posix()}.md"
    for pattern in ("LICENSE", "examples/*.py", "benchmarks/*.py")
    for path in ROOT.glob(pattern)
}


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path, uri in PAGES.items():
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    for path, uri in LISTINGS.items():
        language = "python" if path.suffix == ".py" else "text"
        text = f"# {path.relative_to(ROOT)}\n\n````{language}\n{path.read_text('utf-8')}````\n"
        text = f"---\nsearch: {{exclude: true}}\n---\n{text}"
        files.append(File.generated(config, uri, content=text, inclusion=InclusionLevel.NOT_IN_NAV))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.abs_src_path is None:
        return markdown
    folder = Path(page.file.abs_src_path).parent

    def site_path(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        return (PAGES | LISTINGS).get(target) or os.path.relpath(target, DOCS)

    return re.sub(r'(?:(?<=\]\()|(?<=<img src="))[\w./-]+(?=[#)"])', site_path, markdown)
