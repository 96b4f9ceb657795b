"""The ways to run one subagent: envelope in, result out."""
