"""Other tools' names and files, translated to ours."""
