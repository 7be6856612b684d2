// Follows one member's turn, or the turns of several that ran at once.
return rejoined(given.parent, given.children);
