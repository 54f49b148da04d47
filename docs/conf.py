"""How Sphinx makes a site of the Markdown pages. `ci/test --docs` runs it."""

project = "rockbuild"
extensions = ["myst_parser", "sphinx_external_toc"]
# The source folder is the checkout, so that a link works the same on the site and in plain Markdown.
include_patterns = ["*.md", "docs/**", "tests/simulator/README.md"]
external_toc_path = "docs/toc.yml"
myst_heading_anchors = 4
# Smart quotes would turn the two hyphens of an option into a dash.
smartquotes = False
highlight_language = "text"
html_theme = "furo"
html_title = project
html_show_copyright = False
