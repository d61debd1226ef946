"""Every figure, as the bytes of a file. Nothing here needs a display."""
