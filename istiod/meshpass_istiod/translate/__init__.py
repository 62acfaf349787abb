"""What each proxy is told, and the streams that tell it."""
