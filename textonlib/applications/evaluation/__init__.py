"""Score methods on a user's images, or under a published protocol."""
