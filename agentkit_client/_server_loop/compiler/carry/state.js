// The whole state, for what knows nothing of the carry: a plan's calls, and the run's output.
return { ...given.context, ...given.carry?.state };
