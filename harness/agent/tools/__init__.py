"""The built-in tools. Each is a class: its docstring and fields are what the model is told."""
