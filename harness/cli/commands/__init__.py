"""One file for each verb: it parses, calls one function of `api`, and prints."""
