"""One command and one page for any model: the chapters' own cells, at one fixed size."""
