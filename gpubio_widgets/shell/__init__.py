"""What all apps share. Not public."""
