"""The class library's SQLite file."""
