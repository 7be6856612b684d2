// Fails the run with a task that the server can retry. A retry sees that this task has failed
// before, and lets the loop send the request again.
if (given.own_status?.startsWith("FAILED")) return "retried";
throw new Error(given.error);
