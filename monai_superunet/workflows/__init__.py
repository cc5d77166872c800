"""What the commands do, as functions, and `Segmenter`."""
