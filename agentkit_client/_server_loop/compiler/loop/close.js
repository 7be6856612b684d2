// Follows the last turn, whose calls no later request gathers.
return memo.carry;
