"""Regions of a picture, and predicting keywords from them (Barnard et al. 2003)."""
