"""An install's whole state as one file, and back into another install."""
