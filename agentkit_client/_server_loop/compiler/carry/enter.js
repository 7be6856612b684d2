// A team's first step.
return entered(given.inherited, given.share, given.budgets);
