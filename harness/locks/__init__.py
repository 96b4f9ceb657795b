"""The file-mutation lock: the write lock and leases."""
