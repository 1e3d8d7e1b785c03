"""PLY: the container, and the plain and compressed scenes that it holds."""
