"""The output formats: terminal text, Markdown, LaTeX, JUnit XML and HTML."""
