"""A dataset's folder: its layout, manifest and card, and releases read from it and added to it."""
