"""Writes a first study file for an existing script or sweep."""
