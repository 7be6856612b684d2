"""The turns of one model: the amendment that takes them over, its scripts and its reader."""
