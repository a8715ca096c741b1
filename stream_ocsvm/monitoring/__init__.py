"""The monitor: a model for each key and view, and the incidents that their alerts make."""
