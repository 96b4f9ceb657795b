"""The scheduler, one task's pipeline and the aggregator."""
