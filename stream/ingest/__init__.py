"""From files and JSON records to checked edges."""
