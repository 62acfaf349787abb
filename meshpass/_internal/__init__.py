"""What the programs share. Private: it may change in any release."""
