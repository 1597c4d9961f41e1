"""The terminal's lines and the page, from plain records."""
