"""The project that `harness demo` works on, and the scripted model that stands in for a real one."""
