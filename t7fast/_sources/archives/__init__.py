"""Members of tar and zip files. Nothing is ever written under a member's name."""
