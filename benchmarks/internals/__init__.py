"""What cannot be measured through the public API, and so must follow the engine and the store when they change."""
