"""Readers and writers of scene files. `dispatch` chooses among them."""
