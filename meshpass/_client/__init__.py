"""What is behind `meshpass.Identity`."""
