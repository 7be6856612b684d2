// The start's data travels in the plan, and must not reach the planner or the fallback.
const { _agentkit, ...plan } = given.plan ?? {};
return plan.steps ? plan : null;
