"""Scores from spans, requests and users' files, as rows of one table."""
