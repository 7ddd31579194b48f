"""Diagnostic rules. A rule reads a snapshot and the compatibility data, never the machine it runs on."""
