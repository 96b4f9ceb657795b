"""The agent CLIs that people already use, each as a backend."""
