"""Densification: the strategies, and the refinement that runs them."""
