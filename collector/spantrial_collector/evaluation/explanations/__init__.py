"""Explaining stored runs: where they differ, and why."""
