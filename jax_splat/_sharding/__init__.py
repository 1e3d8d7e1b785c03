"""Meshes, and what devices send each other."""
