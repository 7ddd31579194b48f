"""Decoding on the GPU, with nvImageCodec and PyNvVideoCodec if they are installed. The pixels never visit the host."""
