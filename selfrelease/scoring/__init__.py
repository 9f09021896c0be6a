"""Decides whether a trial passes its case: built-in scorers, Python scorers and the critic."""
