"""The spaces that the kernel machines work in, learned from the stream."""
