"""Label files and tables of features."""
