"""The live view of a run, on Textual."""
