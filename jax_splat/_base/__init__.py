"""Checks, constants and small helpers that every layer may use."""
