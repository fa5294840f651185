"""One reader a format, each yielding the same `Report`."""
