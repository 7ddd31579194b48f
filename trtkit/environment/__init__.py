"""`doctor`: collect facts about a machine, and diagnose them. Only child processes import the packages under test."""
