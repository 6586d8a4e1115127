"""One function page per file."""
