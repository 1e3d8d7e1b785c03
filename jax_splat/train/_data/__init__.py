"""What training takes from a capture: the split, the photos and the first scene."""
