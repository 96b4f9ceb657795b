"""The benchmarks that `scripts/bench` runs.

A benchmark is a function from a `Lab` to rows of the table, listed in `__main__.py`. It measures its baseline
in the same run, and calls `verify` on the work before it gives a figure. One that needs arguments is a module
with `main(argv)`.
"""
