"""Installed as stream_ocsvm_connectors.presets, where --preset finds these files."""
