"""Niantic SPZ: fixed-point values in compressed streams."""
