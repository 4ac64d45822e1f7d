"""The small data sets of the manual. Each module's `files` gives one set's pictures and tables, by their names."""
