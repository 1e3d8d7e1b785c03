"""Poses, conventions, framing and the rotation of spherical harmonics."""
