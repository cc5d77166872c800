"""Reading files, pairing images with labels, and splitting cases."""
