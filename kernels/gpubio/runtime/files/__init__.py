"""Reading the files that users have, and writing files so that nothing of theirs is lost."""
