"""Records and their SQLite database. No other shared package contains SQL."""
