"""PlayCanvas SOG: a scene as lossless images with one pixel for each Gaussian."""
