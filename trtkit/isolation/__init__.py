"""Process isolation: native code runs in child processes, so a crash or hang cannot take the caller down."""
