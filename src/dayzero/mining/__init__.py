"""Mining comments for the patterns in which users mention titles, and building prompts."""
