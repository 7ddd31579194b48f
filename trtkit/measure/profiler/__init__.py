"""The parts of `profile`: timing layers, reading trtexec's exports, and diagnosing bottlenecks."""
