"""Agents and checks on a Ray cluster."""
