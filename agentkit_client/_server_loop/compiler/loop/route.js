// Where the model call of a turn goes: to the relay, if the start named one that speaks its format.
const routed = (turn) => {
  const { relay, path, mark, is_held, provider, providers, own_url } = given.route;
  const parts = { turn, text: is_held ? "held" : "shown", provider: provider.toLowerCase() };
  if (!relay || !providers.includes(parts.provider)) return { url: own_url ?? null, mark: null };
  return { url: relay + path.replace(/<(\w+)>/g, (_, name) => parts[name]), mark };
};
