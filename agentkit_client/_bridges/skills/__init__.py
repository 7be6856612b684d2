"""Skills: a `SKILL.md` with its files and scripts, in a folder or in the server's registry."""
