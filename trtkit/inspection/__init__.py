"""`inspect`: what an engine or model file is, and whether it will load here."""
